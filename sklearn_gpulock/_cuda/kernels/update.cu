// Moves the centres to their means and decides whether the run goes on.
#include "fixed_point.cuh"
#include "progress.cuh"
#include "ptx.cuh"
#include "rows.cuh"
#include "warp.cuh"

// The rule of Progress.after_update in _engine/protocols.py.
__device__ inline void count_iteration(Progress* progress, double shift, double threshold,
                                       int max_iter) {
  const int n_iter = ++progress->n_iter;
  progress->shift = shift;
  progress->status = progress->latest_move != n_iter ? Status::LabelsSettled
                     : shift <= threshold            ? Status::ShiftSettled
                     : n_iter >= max_iter            ? Status::OutOfIterations
                                                     : Status::Running;
}

// A block per cluster at a time. The old and the new centres may be one array. A cluster without
// weight keeps its centre, and pauses the run unless it `keeps_empty` clusters.
template <typename T>
__global__ void update_centers(const Word* totals, int n_words, Grid grid, Rows<T> old_centers,
                               T* new_centers, double threshold, int max_iter, int keeps_empty,
                               double* block_shifts, Progress* progress) {
  if (is_frozen(progress)) return;
  const int n_features = old_centers.n_features, n_columns = n_features + 1;
  const bool is_plain = n_words == 1 && sizeof(T) == sizeof(float);

  double shift = 0;
  for (Index cluster = blockIdx.x; cluster < old_centers.n_rows; cluster += gridDim.x) {
    const Word* words = totals + cluster * n_words * n_columns;
    const Pair weight = join_words(words + n_features, n_words, n_columns, grid.digit_base);
    if (weight.high == 0) {
      if (threadIdx.x == 0 && !keeps_empty) atomicOr(&progress->found_empty, 1);
      for (int feature = threadIdx.x; feature < n_features; feature += blockDim.x) {
        new_centers[cluster * n_features + feature] =
            old_centers.data[cluster * n_features + feature];
      }
      continue;
    }
    for (int feature = threadIdx.x; feature < n_features; feature += blockDim.x) {
      const Index cell = cluster * n_features + feature;
      const T old = old_centers.data[cell];
      const double quotient =
          is_plain ? static_cast<long long>(words[feature]) / weight.high
                   : divide_closely(
                         join_words(words + feature, n_words, n_columns, grid.digit_base), weight);
      T center;
      store_rounded(&center, quotient * (grid.scales[n_features] / grid.scales[feature]));
      const double step = widen(center) - widen(old);
      new_centers[cell] = center;
      shift += step * step;
    }
  }
  shift = across_block(shift, Sum());

  // The last block to finish adds the shifts, in a fixed order. It waits for nobody.
  bool is_last = false;
  if (threadIdx.x == 0) {
    block_shifts[blockIdx.x] = shift;
    __threadfence();  // the shift must be visible before this block counts as finished
    is_last = atomicInc(&progress->finished_blocks, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  if (!__syncthreads_or(is_last)) return;
  shift = 0;
  for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
    shift += __ldcg(block_shifts + block);
  }
  shift = across_block(shift, Sum());
  if (threadIdx.x > 0) return;
  if (atomicExch(&progress->found_empty, 0)) {
    progress->status = Status::EmptyCluster;
  } else {
    count_iteration(progress, shift, threshold, max_iter);
  }
}
