// The passes of k-means||, as SeedingState in _core/protocols.py describes them.
#include "distances/sparse.cuh"
#include "seeding/sampling.cuh"

constexpr int THREADS = 256;

// Hands each row to the nearest of the new candidates, if that is nearer than its owner so far.
// A block per segment, whose potential it sums.
template <typename Element>
__device__ void adopt_rows(Block<THREADS> block, Rows<Element> rows,
                           typename CentersFor<Element>::Type candidates, const int* nearest,
                           int n_earlier, SamplingWeights sampling, int* owners,
                           int first_segment) {
  const int segment = first_segment + block.x;
  const Index end = min((segment + 1) * sampling.segment_rows, rows.n_rows);
  double potential = 0;
  for (Index row = segment * sampling.segment_rows + threadIdx.x; row < end; row += THREADS) {
    const double known = n_earlier == 0 ? sampling.cap : sampling.closest[row];
    const double distance = exact_distance<4>(rows, row, candidates, nearest[row]);
    if (distance < known) {
      sampling.closest[row] = distance;
      owners[row] = n_earlier + nearest[row];
    } else if (n_earlier == 0) {
      sampling.closest[row] = known;
      owners[row] = -1;
    }
    potential += sampling.weight(row) * min(known, distance);
  }
  potential = across_block(potential, Sum());
  if (threadIdx.x == 0) sampling.of_segment[segment] = potential;
}

// A block per draw, which names a segment and a running weight within it.
__device__ void draw_rows(Block<> block, SamplingWeights sampling, Index n_rows,
                          const double2* draws, Index* drawn) {
  const Index first = Index(draws[block.x].x) * sampling.segment_rows;
  double target = draws[block.x].y;
  const Index row =
      first_reaching(first, min(first + sampling.segment_rows, n_rows), target,
                     [&](Index row) { return sampling.weight(row) * sampling.closest[row]; });
  if (threadIdx.x == 0) drawn[block.x] = row;
}
