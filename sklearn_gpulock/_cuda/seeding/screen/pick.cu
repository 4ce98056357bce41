// Adopts the best of the weighed candidates of screened k-means++, and draws the next ones.
#include "seeding/screen/round.cuh"

constexpr int ADOPTING_WARPS = 16, DRAWING_THREADS = 256;

// Makes `winner` a seed for the SEGMENT_MULTIPLE rows from `first` on. Returns this lane's part
// of their potential.
template <typename Element>
__device__ double adopt_for_rows(const Rows<Element>& rows, Index first, const Round& round,
                                 int winner, const SamplingWeights& sampling, unsigned char* list) {
  constexpr int ROWS_PER_LANE = SEGMENT_MULTIPLE / WARP_SIZE;
  unsigned closer[ROWS_PER_LANE];
#pragma unroll
  for (int i = 0; i < ROWS_PER_LANE; ++i) {
    const Index row = first + i * WARP_SIZE + lane_id();
    closer[i] = row < rows.n_rows ? round.closer[row] : 0;
  }
  if (const Index row = first + lane_id() * ROWS_PER_LANE; row < rows.n_rows) {
    prefetch(sampling.closest + row);
  }

  int length = 0;
  unsigned won = 0;  // a bit for each of this lane's rows
#pragma unroll
  for (int i = 0; i < ROWS_PER_LANE; ++i) {
    won |= (closer[i] >> winner & 1) << i;
    if (closer[i] != 0) round.closer[first + i * WARP_SIZE + lane_id()] = 0;
    const bool is_unknown = (won >> i & 1) && __popc(closer[i]) > 1;
    const unsigned listed = __ballot_sync(WHOLE_WARP, is_unknown);
    if (is_unknown) list[length + __popc(listed & lower_lanes())] = i * WARP_SIZE + lane_id();
    length += __popc(listed);
  }
  __syncwarp();  // the list must be written
  for (int start = 0; start < length; start += TEAMS) {
    const Index row = first + list[min(start + lane_id() / TEAM, length - 1)];
    const double distance = distance_by_team(rows, row, round.rows[winner]);
    if (lane_id() % TEAM == 0) round.closer_distances[row] = distance;
  }
  __syncwarp();  // and so must the distances, which other lanes read

  double closest[ROWS_PER_LANE];
#pragma unroll
  for (int i = 0; i < ROWS_PER_LANE; ++i) {
    const Index row = first + i * WARP_SIZE + lane_id();
    const double* distances = won >> i & 1 ? round.closer_distances : sampling.closest;
    closest[i] = row < rows.n_rows ? distances[row] : 0;
  }
  double potential = 0;
#pragma unroll
  for (int i = 0; i < ROWS_PER_LANE; ++i) {
    const Index row = first + i * WARP_SIZE + lane_id();
    if (won >> i & 1) sampling.closest[row] = closest[i] = min(closest[i], sampling.cap);
    if (row < rows.n_rows) potential += sampling.weight(row) * closest[i];
  }
  return potential;
}

// A warp per segment. At first all potentials are 0 and all bits of `closer` are set, so the row in
// slot 0 wins, and is measured against every row.
template <typename Element>
__device__ void adopt_winner(
    Block<ADOPTING_WARPS * WARP_SIZE, IS_HOPPER && !IS_DOUBLE<Element> ? 2 : 1> block,
    Rows<Element> rows, Round round, SamplingWeights sampling, double tie, Index* picked) {
  __shared__ unsigned char lists[ADOPTING_WARPS][SEGMENT_MULTIPLE];
  const int center = round.counts->n_weighed;
  if (center >= round.n_centers) return;
  const int winner = best_candidate(round.potentials, round.n_slots, round.n_shards, tie).slot;
  if (block.x == 0 && threadIdx.x == 0) {
    picked[center] = round.rows[winner];
    round.counts->n_picked = center + 1;
  }

  const int segment = warp_id() * block.grid.x + block.x;
  if (segment >= sampling.n_segments) return;
  Index first = segment * sampling.segment_rows;
  double potential = 0;
  for (int n_left = min(sampling.segment_rows, rows.n_rows - first); n_left > 0;
       n_left -= SEGMENT_MULTIPLE, first += SEGMENT_MULTIPLE) {
    potential += adopt_for_rows(rows, first, round, winner, sampling, lists[warp_id()]);
  }
  potential = across_lanes(potential, Sum());
  if (lane_id() == 0) sampling.of_segment[segment] = potential;
}

// Returns the row at which the running sampling weight reaches a share of the potential.
__device__ inline Index draw_row(const SamplingWeights& sampling, Index n_rows, double share) {
  constexpr int EACH = MOST_SEGMENTS / DRAWING_THREADS;
  const auto of_segment = [&](Index segment) {
    return segment < sampling.n_segments ? sampling.of_segment[segment] : 0;
  };
  double own = 0;
#pragma unroll
  for (int i = 0; i < EACH; ++i) own += of_segment(threadIdx.x * EACH + i);
  double target = share * across_block(own, Sum());
  const Index first = EACH * first_reaching(0, DRAWING_THREADS, target, [&](Index) { return own; });
  const Index row = sampling.segment_rows * first_reaching(first, first + EACH, target, of_segment);
  return first_reaching(row, min(row + sampling.segment_rows, n_rows), target,
                        [&](Index row) { return sampling.weight(row) * sampling.closest[row]; });
}

template <typename Element>
__device__ void quantize_candidate(const Rows<Element>& rows, Index row,
                                   const ScalingFor<Element>& scaling, const float* spreads,
                                   const Round& round, int slot) {
  float largest = 0, square = 0;
  for (int first = 4 * threadIdx.x; first < rows.n_features; first += 4 * DRAWING_THREADS) {
    for_each_byte(placed_four(rows, row, first, scaling), spreads + first,
                  [&](float value, float spread, int) {
                    largest = max(largest, fabsf(value * spread));
                    square = fmaf(value, value, square);
                  });
  }
  square = across_block(square, Sum());
  largest = across_block(largest, Largest());
  const float unit = max(largest / (LARGEST_DIGIT * DIGIT_BASE), LEAST_UNIT);

  for (int first = 4 * threadIdx.x; first < rows.n_features; first += 4 * DRAWING_THREADS) {
    unsigned highs = 0, lows = 0;
    for_each_byte(placed_four(rows, row, first, scaling), spreads + first,
                  [&](float value, float spread, int shift) {
                    const float units = value * spread / unit, high = rintf(units / DIGIT_BASE);
                    highs |= as_byte(high) << shift;
                    lows |= as_byte(units - high * DIGIT_BASE) << shift;
                  });
    const int tile = first / STEP_BYTES * round.n_tiles() + slot / TILE_SLOTS;
    uint2* high = round.digits + tile * WARP_SIZE + slot % TILE_SLOTS * 8 + first / 4 % QUARTERS;
    const int half = first / (STEP_BYTES / 2) % 2;
    reinterpret_cast<unsigned*>(high)[half] = highs;
    reinterpret_cast<unsigned*>(high + QUARTERS)[half] = lows;
  }
  if (threadIdx.x > 0) return;
  round.rows[slot] = row;
  round.candidates[slot] = {
      square < LARGEST_SQUARE ? square * rounded_down(rows.n_features) : -infinity(), unit};
}

// A block per slot.
template <typename Element>
__device__ void draw_quantized(Block<DRAWING_THREADS, IS_BLACKWELL ? 4 : 0> block,
                               Rows<Element> rows, ScalingFor<Element> scaling,
                               QuantizedRows quantized, Round round, SamplingWeights sampling,
                               const double* draws) {
  const int n_picked = round.counts->n_picked;
  if (block.x == 0 && threadIdx.x == 0) round.counts->n_weighed = n_picked;
  if (n_picked >= round.n_centers) return;
  const double share = draws[Index(n_picked - 1) * round.n_slots + block.x];
  const Index row = draw_row(sampling, rows.n_rows, share);
  quantize_candidate(rows, row, scaling, quantized.spreads, round, block.x);
}
