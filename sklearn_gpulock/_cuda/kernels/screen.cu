// Scores every centre for every row on the tensor cores, and keeps no score. A row with one
// candidate left is labelled; the others are listed for recheck.cu.
//
// A warp keeps 32 rows in registers while tiles of centres pass through shared memory.
#include "progress.cuh"
#include "screen.cuh"

// The centres that one lane has not ruled out for one row.
struct Candidates {
  float margin;
  float lowest = infinity();
  unsigned stripes = 0;
  unsigned long long scores = 0;
  int only_stripe = 0;  // -1 once candidates come from several stripes

  __device__ void consider(const float (&stripe_scores)[STRIPE_SCORES], int stripe) {
    float least = stripe_scores[0];
#pragma unroll
    for (int i = 1; i < STRIPE_SCORES; ++i) least = min(least, stripe_scores[i]);
    if (least + margin < lowest) {
      stripes = 0;
      scores = 0;
    }
    lowest = min(lowest, least);

    // One subtraction and one shift per score collect the sign bits.
    const float limit = lowest + margin;
    unsigned below = 0;
#pragma unroll
    for (int i = STRIPE_SCORES - 1; i >= 0; --i) {
      below = __funnelshift_l(__float_as_uint(stripe_scores[i] - limit), below, 1);
    }
    if (below != 0) {
      only_stripe = stripes == 0 ? stripe : -1;
      stripes |= 1u << stripe % 32;
    }
    scores |= static_cast<unsigned long long>(below) << STRIPE_SCORES * (stripe % 4);
  }

  // Pools the four quarters of each row. Returns how many rows the warp added to its list.
  __device__ int conclude(int row, bool exists, int* labels, Doubt* list_end) const {
    const bool contends = lowest <= across_lanes<QUARTERS>(lowest, Least()) + margin;
    const int count = !contends ? 0 : only_stripe < 0 ? 2 : __popcll(scores);
    const bool is_sure = across_lanes<QUARTERS>(count, Sum()) == 1;
    if (exists && is_sure && count == 1) {
      const int score = (__ffsll(scores) - 1) % STRIPE_SCORES;
      labels[row] = center_of_score(only_stripe, quarter_id(), score);
    }
    const unsigned doubters = __ballot_sync(WHOLE_WARP, exists && !is_sure);
    if (exists && !is_sure) {
      list_end[__popc(doubters & ((1u << lane_id()) - 1))] = {row, contends ? stripes : 0, scores};
    }
    return __popc(doubters) / QUARTERS;
  }
};

// Two buffers through which the pieces of centres pass, round and round.
template <int SIZE, int THREADS>
struct PieceRing {
  const uint4* pieces;
  int n_pieces;
  int next = 0;
  int filling = 0;

  __device__ uint4* buffer() const {
    return reinterpret_cast<uint4*>(dynamic_shared_memory()) + filling * SIZE;
  }

  __device__ void fetch() {
    const uint4* piece = pieces + Index(next) * SIZE;
#pragma unroll
    for (int first = 0; first < SIZE; first += THREADS) {
      const int i = first + threadIdx.x;
      if (first + THREADS <= SIZE || i < SIZE) start_copy(buffer() + i, piece + i);
    }
    next = next + 1 == n_pieces ? 0 : next + 1;
  }

  __device__ const uint4* advance() {
    finish_copies();
    __syncthreads();  // this buffer is complete, and no warp still reads the other
    const uint4* ready = buffer();
    filling ^= 1;
    fetch();
    return ready;
  }
};

// With CHUNKED, a row is too long for the registers and is read again for each tile.
template <int CHUNK_STEPS, int TILE_CENTERS, bool CHUNKED, int WARPS, int BLOCKS_PER_SM>
__global__ void __launch_bounds__(WARPS * WARP_SIZE, BLOCKS_PER_SM)
screen(PackedRows rows, int n_rows, int n_features, PackedCenters centers, int* labels,
       DoubtLists lists, const Progress* progress) {
  using Layout = Piece<CHUNK_STEPS, TILE_CENTERS>;
  constexpr int CHUNK_SIZE = CHUNK_STEPS * 2 * WARP_SIZE;
  constexpr int STRIPES = TILE_CENTERS / STRIPE_CENTERS;
  if (is_frozen(progress)) return;

  const int n_chunks = CHUNKED ? centers.n_chunks : 1;
  PieceRing<Layout::SIZE, WARPS * WARP_SIZE> ring{centers.pieces, centers.n_tiles * n_chunks};
  ring.fetch();

  CenterExtremes extremes;
  for (int i = lane_id(); i < centers.n_tiles * Layout::FRAGMENTS; i += WARP_SIZE) {
    extremes.include(centers.extremes[i]);
  }
  extremes.include_warp();

  const auto chunk_of = [&](int group, int chunk) {
    return rows.fragments + (Index(group) * n_chunks + chunk) * CHUNK_SIZE + lane_id();
  };
  // Whole blocks, so that every warp reaches every barrier.
  const int n_groups = (n_rows + WARPS * WARP_ROWS - 1) / (WARPS * WARP_ROWS) * WARPS;
  const int list = blockIdx.x * WARPS + warp_id();
  int list_length = 0;

  uint4 x[CHUNK_STEPS * 2];
#pragma unroll
  for (int i = 0; i < CHUNK_STEPS * 2; ++i) x[i] = chunk_of(list, 0)[i * WARP_SIZE];
  uint4 norms = rows.norms[list * 8 + line_id()];

  for (int group = list; group < n_groups; group += gridDim.x * WARPS) {
    const int next_group = min(group + int(gridDim.x) * WARPS, n_groups - 1);
    Candidates candidates[4] = {{score_margin({norms.x}, extremes, n_features)},
                                {score_margin({norms.y}, extremes, n_features)},
                                {score_margin({norms.z}, extremes, n_features)},
                                {score_margin({norms.w}, extremes, n_features)}};
    norms = rows.norms[next_group * 8 + line_id()];

    for (int tile = 0; tile < centers.n_tiles; ++tile) {
      const bool is_last_tile = tile == centers.n_tiles - 1;
      const uint4* piece = ring.advance();
      float sums[2][TILE_CENTERS / 8][4];
#pragma unroll
      for (int j = 0; j < TILE_CENTERS / 8; ++j) {
        const uint4 start = piece[Layout::HALF_NORMS_AT + j * QUARTERS + quarter_id()];
        sums[0][j][0] = sums[1][j][0] = __uint_as_float(start.x);
        sums[0][j][1] = sums[1][j][1] = __uint_as_float(start.y);
        sums[0][j][2] = sums[1][j][2] = __uint_as_float(start.z);
        sums[0][j][3] = sums[1][j][3] = __uint_as_float(start.w);
      }

      for (int chunk = 0; chunk < n_chunks; ++chunk) {
        if (chunk > 0) piece = ring.advance();
        const uint4* next_x = chunk + 1 < n_chunks ? chunk_of(group, chunk + 1)
                                                   : chunk_of(is_last_tile ? next_group : group, 0);
#pragma unroll
        for (int step = 0; step < CHUNK_STEPS; ++step) {
#pragma unroll
          for (int f = 0; f < Layout::FRAGMENTS; ++f) {
            const uint4 c = piece[(step * Layout::FRAGMENTS + f) * WARP_SIZE + lane_id()];
#pragma unroll
            for (int half = 0; half < 2; ++half) {
              multiply_add(sums[half][2 * f], x[2 * step + half], c.x, c.y);
              multiply_add(sums[half][2 * f + 1], x[2 * step + half], c.z, c.w);
            }
          }
          // Registers are refilled as soon as they are spent, which hides the load.
          if (CHUNKED || is_last_tile) {
            x[2 * step] = next_x[2 * step * WARP_SIZE];
            x[2 * step + 1] = next_x[(2 * step + 1) * WARP_SIZE];
          }
        }
      }

#pragma unroll
      for (int stripe = 0; stripe < STRIPES; ++stripe) {
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          float scores[STRIPE_SCORES];
#pragma unroll
          for (int i = 0; i < STRIPE_SCORES; ++i) {
            scores[i] = sums[r / 2][stripe * 8 + i / 2][r % 2 * 2 + i % 2];
          }
          candidates[r].consider(scores, tile * STRIPES + stripe);
        }
      }
    }

#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const int row = group * WARP_ROWS + 8 * r + line_id();
      list_length +=
          candidates[r].conclude(row, row < n_rows, labels, lists.entry(list, list_length));
    }
  }
  if (lane_id() == 0) lists.lengths[list] = list_length;
  finish_copies();  // the last fetch must land before the block gives up its shared memory
}
