// Measures how far dense or sparse rows are from given centres.
#include "distances/sparse.cuh"
#include "seeding/sampling.cuh"

constexpr int THREADS = 256, LOOK_AHEAD = 2;

// A block per segment of rows, and a TEAM of lanes per row. It writes the segment's inertia and
// marks the clusters it meets. With `distances`, which need teams of one, it also writes each row's
// exact distance, or 0 if it has no weight, and the segment's largest.
template <typename Element, int TEAM>
__device__ void measure_segments(Block<THREADS, TEAM == 1 ? (IS_HOPPER ? 5 : 4) : 0> block,
                                 Rows<Element> rows, const double* weights,
                                 typename CentersFor<Element>::Type centers, const int* labels,
                                 Index segment_rows, double2* segments, int* is_used,
                                 double* distances, int first_segment) {
  constexpr int TEAMS = THREADS / TEAM;
  const int segment = first_segment + block.x;
  const Index start = segment * segment_rows;
  const int length = min(segment_rows, rows.n_rows - start);
  const bool is_exact = TEAM == 1 && distances != nullptr;
  double inertia = 0, farthest = 0;
  for (int place = threadIdx.x / TEAM; place < length; place += TEAMS) {
    const Index row = start + place;
    // A row's label, centre and values are three trips one after another, unless prefetched.
    if (constexpr int AHEAD = LOOK_AHEAD * TEAMS; place + AHEAD < length) {
      prefetch(labels + row + AHEAD);
      rows.prefetch_short(row + AHEAD);
    }
    const int label = labels[row];
    if (label < 0) continue;
    const double weight = weights == nullptr ? 1 : weights[row];
    double distance = 0;
    if constexpr (TEAM > 1) {
      if (weight != 0) distance = part_of_distance<TEAM>(rows, row, centers, label);
    } else if (weight != 0) {
      distance = is_exact ? exact_distance(rows, row, centers, label)
                          : close_distance(rows, row, centers, label);
    }
    inertia += weight * distance;
    if (is_exact) {
      farthest = max(farthest, distance);
      distances[row] = distance;
    }
    if (!is_used[label]) is_used[label] = 1;  // racing writers all write the same
  }
  inertia = across_block(inertia, Sum());
  farthest = across_block(farthest, Largest());
  if (threadIdx.x == 0) segments[segment] = make_double2(inertia, farthest);
}

// Gives label -1 to each row whose exact distance from its centre is not `within` a limit.
template <typename Element>
__device__ void unlabel_far_rows(Block<THREADS> block, Rows<Element> rows,
                                 typename CentersFor<Element>::Type centers, double within,
                                 int* labels) {
  const Index row = Index(block.x) * THREADS + threadIdx.x;
  if (row >= rows.n_rows) return;
  double distance = close_distance(rows, row, centers, labels[row]);
  if (fabs(distance - within) <= 0x1p-24 * within) {
    distance = exact_distance(rows, row, centers, labels[row]);
  }
  if (distance > within) labels[row] = -1;
}

// The potential that each candidate would leave in each segment: a block per candidate and segment.
template <typename Element>
__device__ void try_candidates(Block<THREADS> block, Rows<Element> rows,
                               typename CentersFor<Element>::Type candidates,
                               SamplingWeights sampling, double* left, int first_segment) {
  const int segment = first_segment + block.y;
  const Index end = min((segment + 1) * sampling.segment_rows, rows.n_rows);
  double potential = 0;
  for (Index row = segment * sampling.segment_rows + threadIdx.x; row < end; row += THREADS) {
    potential += sampling.weight(row) *
                 min(sampling.closest[row], close_distance(rows, row, candidates, block.x));
  }
  potential = across_block(potential, Sum());
  if (threadIdx.x == 0) left[block.x * sampling.n_segments + segment] = potential;
}
