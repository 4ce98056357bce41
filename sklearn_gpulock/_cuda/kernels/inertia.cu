// Measures how far dense or sparse rows are from given centres.
#include "masses.cuh"
#include "sparse_distances.cuh"

constexpr int THREADS = 256, LOOK_AHEAD = 2;

// A block per segment of rows. It writes the segment's inertia and largest distance, and marks
// the clusters it meets. `distances` may be null. They are exact, and 0 for a row without weight.
template <typename T>
__global__ void __launch_bounds__(THREADS)
measure_segments(Rows<T> rows, const double* weights, typename CentersFor<T>::Type centers,
                 const int* labels, Index segment_rows, double2* segments, int* is_used,
                 double* distances) {
  const Index end = min((blockIdx.x + 1) * segment_rows, rows.n_rows);
  double inertia = 0, farthest = 0;
  for (Index row = blockIdx.x * segment_rows + threadIdx.x; row < end; row += THREADS) {
    // A row's label, centre and values are three trips in a row, unless they are asked for early.
    if (const Index ahead = row + LOOK_AHEAD * THREADS; ahead < end) {
      prefetch(labels + ahead);
      rows.ask_for_short(ahead);
    }
    const int label = labels[row];
    const double weight = weights == nullptr ? 1 : weights[row];
    const double distance = weight == 0            ? 0
                            : distances == nullptr ? close_distance(rows, row, centers, label)
                                                   : exact_distance(rows, row, centers, label);
    inertia += weight * distance;
    farthest = max(farthest, distance);
    if (distances != nullptr) distances[row] = distance;
    if (!is_used[label]) is_used[label] = 1;  // racing writers all write the same
  }
  inertia = across_block(inertia, Sum());
  farthest = across_block(farthest, Largest());
  if (threadIdx.x == 0) segments[blockIdx.x] = make_double2(inertia, farthest);
}

// The mass that each candidate would leave in each segment: a block per candidate and segment.
template <typename T>
__global__ void __launch_bounds__(THREADS)
try_candidates(Rows<T> rows, typename CentersFor<T>::Type candidates, Masses masses, double* left) {
  const Index end = min((blockIdx.y + 1) * masses.segment_rows, rows.n_rows);
  double mass = 0;
  for (Index row = blockIdx.y * masses.segment_rows + threadIdx.x; row < end; row += THREADS) {
    mass += masses.weight(row) *
            min(masses.closest[row], close_distance(rows, row, candidates, blockIdx.x));
  }
  mass = across_block(mass, Sum());
  if (threadIdx.x == 0) left[blockIdx.x * masses.n_segments + blockIdx.y] = mass;
}
