// Labels sparse rows. The float64 expansion screens the centres, and the exact distance decides
// where it leaves several. That can take a step per feature, so it has launches of its own.
#include "assign/labels.cuh"
#include "distances/sparse.cuh"
#include "runtime/progress.cuh"

constexpr int THREADS = 256;

// In no fixed order.
struct AmbiguousRows {
  int* length;
  int* rows;
  double* ceilings;  // the row's nearest centre is no farther
};

// How far the exact distance can be from a row's expansion, in whatever order that is added.
struct ExpansionError {
  double of_distance, of_norms;

  // The exact distance rounds once per feature. The expansion rounds once per stored value in the
  // product and in the row's norm, and in the centre's as often as index_centers adds.
  template <typename T>
  __device__ ExpansionError(const Rows<Sparse<T>>& rows, Index row)
      : of_distance((rows.n_features + 8.0) * 0x1.1p-53),
        of_norms((2.0 * rows.n_stored(row) + rows.n_features / 1024 + 64) * 0x1.1p-53) {}

  __device__ double operator()(double distance, double norms) const {
    return of_distance * fabs(distance) + of_norms * norms + SMALLEST_EXPANDED;
  }
};

__device__ void clear_ambiguous_rows(Block<>, AmbiguousRows ambiguous) {
  if (threadIdx.x == 0) *ambiguous.length = 0;
}

// A warp per row.
template <typename T>
__device__ void assign_sparse(Block<THREADS> block, Rows<Sparse<T>> rows, IndexedCenters<T> centers,
                              AmbiguousRows ambiguous, Labels labels, const Progress* progress) {
  const int row = block.x * (THREADS / WARP_SIZE) + warp_id();
  if (has_stopped(progress) || row >= rows.n_rows) return;
  const ExpansionError error_of(rows, row);
  double ceiling = infinity(), floor = infinity(), second_floor = infinity();
  int label = 0;
  for_each_expansion(rows, row, centers, [&](int center, double distance, double norms) {
    const double error = error_of(distance, norms);
    ceiling = min(ceiling, distance + error);
    if (distance - error < floor) label = center;
    second_floor = min(second_floor, max(floor, distance - error));
    floor = min(floor, distance - error);
  });
  ceiling = across_lanes(ceiling, Least());
  const bool contends = floor <= ceiling;
  if (across_lanes(contends + (second_floor <= ceiling), Sum()) == 1) {
    if (contends) labels.set(row, label);
  } else if (lane_id() == 0) {
    const int place = atomicAdd(ambiguous.length, 1);
    ambiguous.rows[place] = row;
    ambiguous.ceilings[place] = ceiling;
  }
}

// What the exact distance to one centre is at least.
template <typename T>
__device__ double distance_floor(const Rows<Sparse<T>>& rows, Index row,
                                 const IndexedCenters<T>& centers, int center) {
  double product = 0, norm = 0;
  rows.for_each_value(row, 0, 1, [&](Index place, T value) {
    const Index line = rows.features[place];
    product += widen(value) * widen(centers.by_feature[line * centers.stride() + center]);
    norm += widen(value) * widen(value);
  });
  const double norms = norm + centers.squared_norms[center], distance = norms - 2 * product;
  return distance - ExpansionError(rows, row)(distance, norms);
}

// Offers whichever of N adjacent centres may be within the ceiling. The whole warp calls it.
template <int N, typename T>
__device__ void offer_candidates(Nearest& nearest, const Rows<Sparse<T>>& rows, Index row,
                                 const IndexedCenters<T>& centers, int first, double ceiling) {
  unsigned unmerged = 0;
#pragma unroll 1
  for (int center = first; center < min(first + N, int(centers.rows.n_rows)); ++center) {
    if (!(distance_floor(rows, row, centers, center) <= ceiling)) continue;
    if (merging_pays<N>(rows, row, centers, center)) {
      nearest.offer(distance_by_merging(rows, row, centers, center), center);
    } else {
      unmerged |= 1u << center % N;
    }
  }
  __syncwarp();  // lanes that start together share their loads
  if (unmerged == 0) return;
  double distances[N] = {};
  distances_over_all_features(rows, row, centers, first, distances);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (unmerged >> i & 1) nearest.offer(distances[i], first + i);
  }
}

// A block per row, for the places in the list from `first` up to `end`, and a thread per N centres.
// The list is mostly short, so all but the first launch find nothing to do.
template <typename T, int N>
__device__ void recheck_sparse(Block<THREADS> block, Rows<Sparse<T>> rows,
                               IndexedCenters<T> centers, AmbiguousRows ambiguous, int first,
                               int end, Labels labels) {
  const int length = min(*ambiguous.length, end);
  for (int place = first + block.x; place < length; place += block.grid.x) {
    const int row = ambiguous.rows[place];
    Nearest nearest;
    for (int group = 0; group < centers.rows.n_rows; group += N * blockDim.x) {
      offer_candidates<N>(nearest, rows, row, centers, group + N * threadIdx.x,
                          ambiguous.ceilings[place]);
    }
    const double least = across_block(nearest.distance, Least());
    const int own = nearest.distance == least ? nearest.center : Nearest().center;
    const int label = across_block(own, Least());
    if (threadIdx.x == 0) labels.set(row, label);
  }
}
