// Indexes centres for sparse rows, and fills tables of distances: by the float64 expansion, and by
// direct differences where that cannot be trusted.
#include "distances/sparse.cuh"
#include "runtime/progress.cuh"

constexpr int THREADS = 256;

// A block per centre, of 1024 threads or one per feature.
template <typename T>
__device__ void index_centers(Block<> block, IndexedCenters<T> centers, const Progress* progress) {
  if (has_stopped(progress)) return;
  const int center = block.x, n_features = centers.rows.n_features;
  int* support = centers.supports + Index(center) * n_features;
  int size = 0;
  double norm = 0;
  for (int first = 0; first < n_features; first += blockDim.x) {
    const int feature = first + threadIdx.x;
    const T value = feature < n_features ? centers.rows.at(center, feature) : T(0);
    if (feature < n_features)
      centers.by_feature[Index(feature) * centers.stride() + center] = value;
    const bool is_used = widen(value) != 0;
    const RunningSum<int> used = running_sum_across_block(int(is_used));
    if (is_used) support[size + used.before] = feature;
    size += used.total;
    norm += widen(value) * widen(value);
  }
  norm = across_block(norm, Sum());
  SplitSum split{2 * norm};
  for (int feature = threadIdx.x; feature < n_features; feature += blockDim.x) {
    split.add_square(widen(centers.rows.at(center, feature)));
  }
  split.coarse = across_block(split.coarse, Sum());
  split.fine = across_block(split.fine, Sum());
  split.fine_size = across_block(split.fine_size, Sum());
  if (threadIdx.x > 0) return;
  centers.split_norms[center] = split;
  centers.support_sizes[center] = size;
  centers.squared_norms[center] = norm;
}

// A warp per row. An expansion below `trusted_share` of the norms has cancelled too much.
template <typename T, typename Real>
__device__ void sparse_distances(Block<THREADS> block, Rows<Sparse<T>> rows,
                                 IndexedCenters<T> centers, double trusted_share, Real* distances,
                                 const Progress* progress) {
  const Index row = block.x * (THREADS / WARP_SIZE) + warp_id();
  if (has_stopped(progress) || row >= rows.n_rows) return;
  for_each_expansion(rows, row, centers, [&](int center, double distance, double norms) {
    if (!(distance > trusted_share * norms + SMALLEST_EXPANDED)) {
      distance = split_distance(rows, row, centers, center);
    }
    store_rounded(distances + row * centers.rows.n_rows + center,
                  distance == CANCELLED ? CANCELLED : sqrt(distance));
  });
}

// Measures what sparse_distances left CANCELLED, among the entries from `first` up to `end`.
template <typename T, typename Real>
__device__ void recheck_distances(Block<> block, Rows<Sparse<T>> rows, IndexedCenters<T> centers,
                                  Index first, Index end, Real* distances,
                                  const Progress* progress) {
  if (has_stopped(progress)) return;
  const Index n_centers = centers.rows.n_rows, step = block.grid.x * blockDim.x;
  for (Index entry = first + block.x * blockDim.x + threadIdx.x; entry < end; entry += step) {
    if (distances[entry] != Real(CANCELLED)) continue;
    const double distance = exact_distance(rows, entry / n_centers, centers, entry % n_centers);
    store_rounded(distances + entry, sqrt(distance));
  }
}
