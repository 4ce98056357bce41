// Measures how far rows are from their own centres, by the exact distance.
#include "distances.cuh"

constexpr int THREADS = 256;

// A block per segment of rows. It writes the segment's inertia and largest distance, and marks
// the clusters it meets. `distances` may be null; in it, a row without weight gets 0.
template <typename T>
__global__ void __launch_bounds__(THREADS)
measure_segments(Rows<T> rows, const double* weights, Rows<T> centers, const int* labels,
                 Index segment_rows, double2* segments, int* is_used, double* distances) {
  const Index end = min((blockIdx.x + 1) * segment_rows, rows.n_rows);
  double inertia = 0, farthest = 0;
  for (Index row = blockIdx.x * segment_rows + threadIdx.x; row < end; row += THREADS) {
    const int label = labels[row];
    const double weight = weights == nullptr ? 1 : weights[row];
    const double distance = weight > 0 ? exact_distance<4>(rows, row, centers, label) : 0;
    inertia += weight * distance;
    farthest = max(farthest, distance);
    if (distances != nullptr) distances[row] = distance;
    if (!is_used[label]) is_used[label] = 1;  // racing writers all write the same
  }
  inertia = across_block(inertia, Sum());
  farthest = across_block(farthest, Largest());
  if (threadIdx.x == 0) segments[blockIdx.x] = make_double2(inertia, farthest);
}
