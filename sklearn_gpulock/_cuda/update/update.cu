// Moves the centres to their means and decides whether the run goes on.
#include "accumulate/fixed_point.cuh"
#include "rows/length.cuh"
#include "rows/rows.cuh"
#include "runtime/last_block.cuh"
#include "runtime/progress.cuh"
#include "runtime/ptx.cuh"

// The rule of the same name in _algorithms/iteration.py.
__device__ inline void count_iteration(Progress* progress, double shift, double threshold,
                                       int max_iter) {
  const int n_iter = ++progress->n_iter;
  progress->shift = shift;
  progress->status = progress->latest_move != n_iter ? Status::LabelsSettled
                     : shift <= threshold            ? Status::ShiftSettled
                     : n_iter >= max_iter            ? Status::OutOfIterations
                                                     : Status::Running;
}

struct Rules {
  double threshold;
  int max_iter;
  int is_spherical;
  // Fuzzy totals are in units of 2 ^ log2_units[cluster], and an empty cluster pauses nothing.
  const double* log2_units;  // null for k-means
};

// A block per cluster at a time. The old and the new centres may be one array. A cluster without
// weight keeps its centre, as does a spherical one whose mean has no direction.
template <typename T>
__device__ void update_centers(Block<> block, const Word* totals, int n_words, Grid grid,
                               Rows<T> old_centers, T* new_centers, double* cluster_weights,
                               Rules rules, double* block_shifts, Progress* progress) {
  if (has_stopped(progress)) return;
  const int n_features = old_centers.n_features, n_columns = n_features + 1;
  const bool is_plain = n_words == 1 && sizeof(T) == sizeof(float);

  double shift = 0;
  for (Index cluster = block.x; cluster < old_centers.n_rows; cluster += block.grid.x) {
    const Word* words = totals + cluster * n_words * n_columns;
    const Pair weight = join_words(words + n_features, n_words, n_columns, grid.digit_base);
    const auto mean_of = [&](int feature) {
      const double quotient =
          is_plain ? static_cast<long long>(words[feature]) / weight.high
                   : divide_closely(
                         join_words(words + feature, n_words, n_columns, grid.digit_base), weight);
      const double unit = grid.scales[n_features] * inverse_of_power_of_two(grid.scales[feature]);
      T mean;
      store_rounded(&mean, quotient * unit);
      return mean;
    };
    double length = weight.high != 0;
    if (rules.is_spherical && length > 0) {
      length = length_of(
          [&](auto visit) {
            for (int i = threadIdx.x; i < n_features; i += blockDim.x) visit(widen(mean_of(i)));
          },
          [](long long value, auto combine) { return across_block(value, combine); });
    }
    for (int feature = threadIdx.x; feature < n_features; feature += blockDim.x) {
      const Index cell = cluster * n_features + feature;
      const T old = old_centers.data[cell];
      T center = length > 0 ? mean_of(feature) : old;
      if (rules.is_spherical && length > 0) store_rounded(&center, widen(center) / length);
      const double step = widen(center) - widen(old);
      new_centers[cell] = center;
      shift += step * step;
    }
    if (threadIdx.x > 0) continue;
    const bool is_fuzzy = rules.log2_units != nullptr;
    if (weight.high == 0 && !is_fuzzy) atomicOr(&progress->found_empty, 1);
    cluster_weights[cluster] = weight.high / grid.digit_base / grid.weight_scale *
                               (is_fuzzy ? exp2(rules.log2_units[cluster]) : 1);
  }
  shift = across_block(shift, Sum());

  // The last block to finish adds the shifts, in a fixed order.
  if (threadIdx.x == 0) block_shifts[block.x] = shift;
  if (!is_last_to_finish(&progress->finished_blocks, block.grid.x)) return;
  shift = 0;
  for (int i = threadIdx.x; i < block.grid.x; i += blockDim.x) shift += __ldcg(block_shifts + i);
  shift = across_block(shift, Sum());
  if (threadIdx.x > 0) return;
  if (atomicExch(&progress->found_empty, 0)) {
    progress->status = Status::EmptyCluster;
  } else {
    count_iteration(progress, shift, rules.threshold, rules.max_iter);
  }
}
