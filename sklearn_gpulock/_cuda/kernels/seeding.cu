// Greedy k-means++, as Source.kmeans_plusplus describes it: two launches per centre and no wait
// for the host. A row's mass is its weight times its squared distance to the nearest centre.
#include "distances.cuh"

constexpr int WEIGHING_THREADS = 256;
constexpr int DRAWING_THREADS = 1024;

// Slot 0 holds the newest centre, which `closest` does not know of yet. The others hold the
// candidates for the next one.
struct Slots {
  double* values;  // [feature][slot]
  Index* rows;     // [slot]
};

struct Masses {
  const double* weights;  // null when every row weighs 1
  double* closest;        // [row]
  double* of_segment;     // [slot][segment]: the mass left if that slot became a centre
  Index segment_rows;
  int n_segments;

  __device__ double weight(Index row) const { return weights == nullptr ? 1 : weights[row]; }
};

// One pass over the rows serves the newest centre and all candidates. A block per segment.
template <typename T, int SLOTS>
__global__ void __launch_bounds__(WEIGHING_THREADS)
weigh_candidates(Rows<T> rows, Slots slots, Masses masses, int is_first) {
  static_assert(SLOTS % 2 == 0, "slots are read in pairs");
  const Index end = min((blockIdx.x + 1) * masses.segment_rows, rows.n_rows);
  double left[SLOTS] = {};
  for (Index row = blockIdx.x * masses.segment_rows + threadIdx.x; row < end;
       row += WEIGHING_THREADS) {
    const double known = is_first ? infinity() : masses.closest[row];
    double distances[SLOTS] = {};
#pragma unroll 2
    for (int feature = 0; feature < rows.n_features; feature += 4) {
      const auto x = rows.four_at(row, feature);
      const double2* pairs = reinterpret_cast<const double2*>(slots.values + feature * SLOTS);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const double value = widen(x[i]);
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot += 2) {
          const double2 pair = __ldg(pairs + (i * SLOTS + slot) / 2);
          distances[slot] += (value - pair.x) * (value - pair.x);
          distances[slot + 1] += (value - pair.y) * (value - pair.y);
        }
      }
    }
    if (distances[0] < known) masses.closest[row] = distances[0];
    const double closest = min(known, distances[0]), weight = masses.weight(row);
#pragma unroll
    for (int slot = 1; slot < SLOTS; ++slot) left[slot] += weight * min(closest, distances[slot]);
  }
#pragma unroll
  for (int slot = 1; slot < SLOTS; ++slot) {
    const double total = across_block(left[slot], Sum());
    if (threadIdx.x == 0) masses.of_segment[slot * masses.n_segments + blockIdx.x] = total;
  }
}

// Finds the first item of positive mass at which the running mass reaches `target`, and leaves
// in `target` how far into that item it lies. If rounding lets the end come first, the last item
// of positive mass stands in.
template <typename MassOf>
__device__ Index first_reaching(Index first, Index end, double& target, MassOf mass_of) {
  Index last_with_mass = first;
  for (Index start = first; start < end; start += DRAWING_THREADS) {
    const Index item = start + threadIdx.x;
    const double mass = item < end ? mass_of(item) : 0;
    const RunningSum<double> sum = running_sum_across_block(mass);
    const Index found = across_block(mass > 0 && sum.before + mass >= target ? item : end, Least());
    if (found < end) {
      target -= across_block(item == found ? sum.before : 0, Sum());
      return found;
    }
    if (mass > 0) last_with_mass = item;
    target -= sum.total;
  }
  target = infinity();
  return across_block(last_with_mass, Largest());
}

// Picks the best of the weighed candidates, and fills the next slots: a block per slot.
template <typename T>
__global__ void __launch_bounds__(DRAWING_THREADS)
draw_candidates(Rows<T> rows, Slots weighed, Slots next, int n_slots, Masses masses,
                const double* draws, double tie, Index* picked) {
  __shared__ double totals[WARP_SIZE];
  const int n_candidates = gridDim.x - 1;
  if (const int slot = warp_id() + 1; slot <= n_candidates) {
    double total = 0;
#pragma unroll 8
    for (int segment = lane_id(); segment < masses.n_segments; segment += WARP_SIZE) {
      total += masses.of_segment[slot * masses.n_segments + segment];
    }
    total = across_lanes(total, Sum());
    if (lane_id() == 0) totals[slot] = total;
  }
  __syncthreads();
  double least = totals[1];
  for (int slot = 2; slot <= n_candidates; ++slot) least = min(least, totals[slot]);
  int winner = 1;
  while (totals[winner] > least * (1 + tie)) ++winner;

  const Index newest = weighed.rows[winner];
  Index row = newest;
  if (blockIdx.x > 0) {
    double target = draws[blockIdx.x - 1] * totals[winner];
    const Index segment = first_reaching(0, masses.n_segments, target, [&](Index segment) {
      return masses.of_segment[winner * masses.n_segments + segment];
    });
    const Index end = min((segment + 1) * masses.segment_rows, rows.n_rows);
    row = first_reaching(segment * masses.segment_rows, end, target, [&](Index row) {
      return masses.weight(row) * min(masses.closest[row], exact_distance<4>(rows, row, rows, newest));
    });
  }
  for (int feature = threadIdx.x; feature < rows.n_features; feature += DRAWING_THREADS) {
    next.values[Index(feature) * n_slots + blockIdx.x] = widen(rows.at(row, feature));
  }
  if (threadIdx.x == 0) {
    next.rows[blockIdx.x] = row;
    if (blockIdx.x == 0) *picked = row;
  }
}
