// Sums the potential that each candidate of k-means++ would leave. The int8 copy rules out most
// pairs of a row and a candidate, and float64 direct differences measure the rest.
//
// Neighbouring groups of rows go to different warps, as a candidate is often close to many rows in
// a run. Which warp takes a row is fixed, and so is the order of every sum.
#include "seeding/screen/round.cuh"

constexpr int WARPS = 24;
constexpr int FRAGMENTS = WARP_SIZE / FRAGMENT_LINES;

// Adds the products of a group's rows and the candidates' digits, over STEPS steps.
template <int STEPS, int TILES>
__device__ void add_steps(int (&sums)[FRAGMENTS][TILES][4], const QuantizedRows& rows, Index group,
                          const Round& round, int first_step) {
  // Left to ptxas, most loads wait for a product. The registers allow this many digits before one.
  constexpr int EARLY = STEPS * TILES < 4 ? STEPS * TILES : 4;
  uint4 parts[STEPS][FRAGMENTS];
  uint2 digits[STEPS * TILES];
#pragma unroll
  for (int i = 0; i < STEPS * FRAGMENTS; ++i) {
    const int step = i / FRAGMENTS, f = i % FRAGMENTS;
    parts[step][f] = __ldcg(rows.fragment(group * FRAGMENTS + f) + (first_step + step) * WARP_SIZE);
  }
  const uint2* own_digits = round.digits + first_step * TILES * WARP_SIZE + lane_id();
#pragma unroll
  for (int i = 0; i < STEPS * TILES; ++i) {
    digits[i] = __ldg(own_digits + i * WARP_SIZE);
    if (i == EARLY - 1) scheduling_barrier();
  }
#pragma unroll
  for (int i = 0; i < STEPS * TILES * FRAGMENTS; ++i) {
    const int tile = i / FRAGMENTS, f = i % FRAGMENTS;
    multiply_add(sums[f][tile % TILES], parts[tile / TILES][f], digits[tile].x, digits[tile].y);
  }
}

// Returns a bit for each slot that may be closer to this lane's row of a group.
template <int TILES>
__device__ unsigned screen_group(const QuantizedRows& rows, int n_features, Index group,
                                 const Round& round, QuantizedNorms norms, float squared_distance) {
  int sums[FRAGMENTS][TILES][4] = {};
  int step = 0;
#pragma unroll 1
  for (; step + 1 < rows.n_steps; step += 2) add_steps<2>(sums, rows, group, round, step);
  if (step < rows.n_steps) add_steps<1>(sums, rows, group, round, step);

  const float own_threshold = threshold_of(norms, squared_distance);
  unsigned long long of_line = 0;  // MOST_SLOTS bits for the row of each quarter
#pragma unroll
  for (int r = 0; r < QUARTERS; ++r) {
    const float threshold = __shfl_sync(WHOLE_WARP, own_threshold, r, QUARTERS);
    const float unit = __shfl_sync(WHOLE_WARP, norms.unit(), r, QUARTERS);
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
      const int* products = sums[r / 2][tile] + r % 2 * 2;
      const float bound = round.candidates[tile * TILE_SLOTS + quarter_id()].lower_bound(
          unit, products[0], products[1], n_features);
      if (!(bound >= threshold)) of_line |= 1ull << (r * MOST_SLOTS + tile * TILE_SLOTS);
    }
  }
  of_line = across_lanes<QUARTERS>(of_line << quarter_id(), Sum());
  return of_line >> quarter_id() * MOST_SLOTS & (1u << round.n_slots) - 1;
}

// The rows that a warp has yet to measure, and the potentials of those that it has.
template <typename Element>
struct Rechecks {
  static constexpr int CAPACITY = 2 * WARP_SIZE, OWN_SLOTS = MOST_SLOTS / TEAM;
  const Rows<Element>& rows;
  const Round& round;
  const SamplingWeights& sampling;
  uint2* entries;  // a row and its slots
  int length = 0;
  double potentials[OWN_SLOTS] = {};  // of every TEAM-th slot

  __device__ void append(Index row, unsigned slots) {
    const unsigned listed = __ballot_sync(WHOLE_WARP, slots != 0);
    if (slots != 0) {
      entries[length + __popc(listed & lower_lanes())] = {unsigned(row), slots};
      rows.prefetch_row(row);
    }
    length += __popc(listed);
  }

  __device__ void flush() {
    __syncwarp();  // the entries must be written
    for (int position = lane_id() / TEAM; position < length + lane_id() / TEAM; position += TEAMS) {
      measure(entries[min(position, length - 1)], position < length);
    }
    __syncwarp();  // and read, before they are written again
    length = 0;
  }

  __device__ void measure(uint2 entry, bool exists) {
    const double closest = sampling.closest[entry.x];
    const double weight = exists ? sampling.weight(entry.x) : 0;
    double left[OWN_SLOTS] = {closest, closest}, latest = 0;
    unsigned closer = 0;
    for (unsigned slots = exists ? entry.y : 0; __any_sync(WHOLE_WARP, slots); slots &= slots - 1) {
      const int slot = __ffs(slots) - 1;
      const double distance = distance_by_team(rows, entry.x, round.rows[max(slot, 0)], slots != 0);
      if (slots == 0 || !(distance < closest)) continue;
      closer |= 1u << slot;
      latest = distance;
#pragma unroll
      for (int i = 0; i < OWN_SLOTS; ++i) {
        if (slot == i * TEAM + lane_id() % TEAM) left[i] = distance;
      }
    }
#pragma unroll
    for (int i = 0; i < OWN_SLOTS; ++i) potentials[i] += weight * left[i];
    if (closer != 0 && lane_id() % TEAM == 0) {
      round.closer[entry.x] = closer;
      round.closer_distances[entry.x] = latest;
    }
  }
};

// A block per shard. `scale` is that of the copy.
template <typename Element, int TILES>
__device__ void weigh_screened(Block<WARPS * WARP_SIZE, 1> block, Rows<Element> rows,
                               QuantizedRows quantized, double scale, Round round,
                               SamplingWeights sampling) {
  __shared__ uint2 entries[WARPS][Rechecks<Element>::CAPACITY];
  __shared__ double of_warp[WARPS][MOST_SLOTS];
  __shared__ double unchanged_of_thread[WARPS * WARP_SIZE];  // the products leave no registers
  const int n_picked = round.counts->n_picked;
  if (n_picked >= round.n_centers) return;

  Rechecks<Element> rechecks{rows, round, sampling, entries[warp_id()]};
  double& unchanged = unchanged_of_thread[threadIdx.x] = 0;
  const int n_groups = (rows.n_rows + WARP_SIZE - 1) / WARP_SIZE, stride = block.grid.x * WARPS;
  for (int number = warp_id() * block.grid.x + block.x; number < n_groups; number += stride) {
    // Rounds alternate in direction, so each starts with the rows that are still in the cache.
    const unsigned group = n_picked % 2 ? n_groups - 1 - number : number;
    const unsigned row = group * WARP_SIZE + 8 * quarter_id() + line_id();
    const double closest = row < rows.n_rows ? sampling.closest[row] : 0;
    const double weight = row < rows.n_rows ? sampling.weight(row) : 0;
    unsigned slots = screen_group<TILES>(quantized, rows.n_features, group, round,
                                         quantized.norms[row], closest * (scale * scale));
    if (closest == 0 || weight == 0) slots = 0;
    if (slots == 0) unchanged += weight * closest;
    rechecks.append(row, slots);
    if (rechecks.length > WARP_SIZE || number + stride >= n_groups) rechecks.flush();
  }

  const double all_unchanged = across_lanes(unchanged, Sum());
#pragma unroll
  for (int i = 0; i < rechecks.OWN_SLOTS; ++i) {
    double potential = rechecks.potentials[i];
    for (int gap = TEAM; gap < WARP_SIZE; gap *= 2) {
      potential += __shfl_xor_sync(WHOLE_WARP, potential, gap);
    }
    if (lane_id() < TEAM) of_warp[warp_id()][i * TEAM + lane_id()] = all_unchanged + potential;
  }
  __syncthreads();
  if (const int slot = warp_id(); slot < round.n_slots) {
    const double potential = across_lanes(lane_id() < WARPS ? of_warp[lane_id()][slot] : 0, Sum());
    if (lane_id() == 0) round.potentials[slot * round.n_shards + block.x] = potential;
  }
}
