// Loosens each row's bounds by how far the centres moved, and lists the rows that the screen must
// look at again.
//
// A few centres usually move far more than the rest. If all rows are screened against those, the
// movers, the bounds need only pay for the largest move among the rest.
#include "assign/pruning/bounds.cuh"
#include "assign/screen/warp_rows.cuh"

constexpr int THREADS = 256, WARPS = THREADS / WARP_SIZE;
constexpr int RANKING_THREADS = 1024;

struct CenterMoves {
  float* moves;       // [centre], from above
  unsigned* largest;  // of a centre that is no mover, as a float's bits
  int* movers;        // null if there are none
  int n_movers;
};

// What the host judges pruning by.
struct PruningCounts {
  unsigned long long n_sweeps, n_listed;
};

// A warp per centre. It also clears the lists' lengths, and the next iteration's `largest`.
template <typename T>
__device__ void measure_moves(Block<THREADS> block, Rows<T> centers, Rows<T> earlier, double scale,
                              CenterMoves moves, unsigned* next_largest, int* lengths, int n_lists,
                              PruningCounts* counts, const Progress* progress) {
  if (has_stopped(progress)) return;
  if (block.x == 0) {
    for (int list = threadIdx.x; list < n_lists; list += THREADS) lengths[list] = 0;
    if (threadIdx.x == 0) *next_largest = 0, ++counts->n_sweeps;
  }
  const int center = block.x * WARPS + warp_id(), n_features = centers.n_features;
  if (center >= centers.n_rows) return;
  const float squared =
      across_lanes(share_of_distance<WARP_SIZE>(centers, center, earlier, center, T(scale)), Sum());
  const float above =
      squared * (1 + (n_features + 64) * 0x1p-22f) + n_features * UNDERFLOW_ALLOWANCE;
  const float move = above < infinity() ? square_root(above) : infinity();
  if (lane_id() > 0) return;
  moves.moves[center] = move;
  if (moves.movers == nullptr) atomicMax(moves.largest, __float_as_uint(move));
}

// One block. It ranks the moves by their first 16 bits.
__device__ void choose_movers(Block<RANKING_THREADS>, CenterMoves moves, int n_centers,
                              const Progress* progress) {
  __shared__ int n_chosen;
  if (has_stopped(progress)) return;
  const auto rank_of = [&](int center) { return bfloat16_above(moves.moves[center]); };
  if (threadIdx.x == 0) n_chosen = 0;

  // The highest rank that enough centres reach.
  unsigned cut = 0;
  for (unsigned bit = 1 << 14; bit > 0; bit /= 2) {
    int count = 0;
    for (int center = threadIdx.x; center < n_centers; center += RANKING_THREADS) {
      count += rank_of(center) >= cut + bit;
    }
    if (across_block(count, Sum()) >= moves.n_movers) cut += bit;
  }
  for (int takes_ties = 0; takes_ties < 2; ++takes_ties) {
    for (int center = threadIdx.x; center < n_centers; center += RANKING_THREADS) {
      if (takes_ties ? rank_of(center) != cut : rank_of(center) <= cut) continue;
      if (const int place = atomicAdd(&n_chosen, 1); place < moves.n_movers) {
        moves.movers[place] = center;
      }
    }
    __syncthreads();  // all centres above the cut must have their places
  }
  if (threadIdx.x == 0) *moves.largest = cut << 16;
}

// A block per mover.
template <typename T>
__device__ void copy_movers(Block<> block, Rows<T> centers, const int* movers, T* copies,
                            const Progress* progress) {
  if (has_stopped(progress)) return;
  for (int feature = threadIdx.x; feature < centers.n_features; feature += blockDim.x) {
    copies[Index(block.x) * centers.n_features + feature] = centers.at(movers[block.x], feature);
  }
}

// What a screen against the movers left. Both bounds are from below.
struct NearestMovers {
  const int* places;
  const DistanceBounds* bounds;
};

// Every row keeps its label, until the screen writes another. The list has no fixed order, on which
// no label depends.
template <typename Label>
__device__ void list_unsettled(Block<THREADS, IS_BLACKWELL ? 3 : 0> block, int n_rows,
                               const Label* previous, Label* labels, CenterMoves moves,
                               NearestMovers nearest, DistanceBounds* bounds, const unsigned* norms,
                               ListedRow* list, int* length, PruningCounts* counts,
                               const Progress* progress) {
  constexpr int EACH = 8;
  __shared__ int start;
  if (has_stopped(progress)) return;
  const int first = (block.x * WARPS + warp_id()) * WARP_SIZE * EACH + lane_id();
  const float largest = __uint_as_float(*moves.largest);

  int own[EACH];
  DistanceBounds known[EACH];
  RowNorms row_norms[EACH];
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const int row = min(first + i * WARP_SIZE, n_rows - 1);
    own[i] = __ldg(previous + row);
    known[i] = bounds[row];
    row_norms[i] = {__ldg(norms + row)};
  }
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    known[i] = {__fadd_ru(known[i].own, __ldg(moves.moves + own[i])),
                __fsub_rd(known[i].others, largest)};
  }
  if (moves.movers != nullptr) {
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const int row = min(first + i * WARP_SIZE, n_rows - 1);
      const DistanceBounds of_movers = nearest.bounds[row];
      const bool is_own =
          moves.movers[min(unsigned(nearest.places[row]), moves.n_movers - 1u)] == own[i];
      known[i].others =
          min(known[i].others, min(of_movers.others, is_own ? infinity() : of_movers.own));
    }
  }

  unsigned unsettled[EACH];
  int count = 0;
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const int row = first + i * WARP_SIZE;
    if (row < n_rows) labels[row] = own[i], bounds[row] = known[i];
    unsettled[i] = __ballot_sync(WHOLE_WARP, row < n_rows && !(known[i].own < known[i].others));
    count += __popc(unsettled[i]);
  }
  const RunningSum<int> sum = running_sum_across_block(lane_id() == 0 ? count : 0);
  if (threadIdx.x == 0) {
    start = atomicAdd(length, sum.total);
    atomicAdd(&counts->n_listed, sum.total);
  }
  __syncthreads();
  int position = start + __shfl_sync(WHOLE_WARP, sum.before, 0);
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    if (unsettled[i] >> lane_id() & 1) {
      list[position + __popc(unsettled[i] & lower_lanes())] = {first + i * WARP_SIZE, row_norms[i]};
    }
    position += __popc(unsettled[i]);
  }
}
