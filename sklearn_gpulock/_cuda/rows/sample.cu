// Describes a sample of the rows, to the bits of Sample in _core/scaling.py.
#include "rows/rows.cuh"
#include "runtime/last_block.cuh"
#include "runtime/ptx.cuh"
#include "runtime/warp.cuh"

constexpr int SAMPLE_SIZE = 128;

// Gives all threads the value that sorting theirs would put at `place`. NaN counts as infinity.
__device__ inline double value_at(double own, int place) {
  __shared__ double values[SAMPLE_SIZE], found;
  if (own != own) own = infinity();
  values[threadIdx.x] = own;
  __syncthreads();  // all values must be written, and an earlier call's `found` read
  int rank = 0;
  for (int other = 0; other < SAMPLE_SIZE; ++other) {
    rank += values[other] < own || (values[other] == own && other < threadIdx.x);
  }
  if (rank == place) found = own;
  __syncthreads();  // `found` must be written, and the values read before a later call writes them
  return found;
}

struct Median {
  double value;
  int count;
};

// That of the first `size` threads' magnitudes that are above 0. The others pass infinity.
__device__ inline Median median_above_zero(double own, int size) {
  const int count = __syncthreads_count(threadIdx.x < size && own != 0);
  return {value_at(own, size - 1 - count / 2), count};
}

// A row's radius is its largest distance from the origin along a feature. All starts as zeros.
struct Radii {
  double typical;
  unsigned finished_blocks;
  long long of_row[SAMPLE_SIZE];  // as magnitudes
};

// A block per feature, and a thread per row. `results` has all medians, all spreads and the Radii.
template <typename Element>
__device__ void describe_sample(Block<SAMPLE_SIZE> block, Rows<Element> rows, const Index* chosen,
                                Index size, int fewest_deviations, double* results) {
  const bool exists = threadIdx.x < size;
  const double value = exists ? widen(rows.at(chosen[threadIdx.x], block.x)) : infinity();
  const double median = value_at(value, (size - 1) / 2);
  // In float32, subnormal numbers would count as 0. Rounding a difference twice changes nothing.
  RealOf<Element> rounded;
  store_rounded(&rounded, fabs(value - median));
  const double gap = widen(rounded);
  Radii& radii = *reinterpret_cast<Radii*>(results + 2 * Index(block.grid.x));
  atomicMax(radii.of_row + threadIdx.x, magnitude_of(gap));
  __threadfence();  // the maxima must be visible before this block counts as finished
  const Median spread = median_above_zero(gap, size);

  if (threadIdx.x == 0) {
    results[block.x] = median;
    results[block.grid.x + block.x] = spread.count < fewest_deviations ? 0 : spread.value;
  }
  if (!is_last_to_finish(&radii.finished_blocks, block.grid.x)) return;
  const double radius = __longlong_as_double(__ldcg(radii.of_row + threadIdx.x));
  const double typical = median_above_zero(radius, size).value;
  if (threadIdx.x == 0) radii.typical = typical;
}
