// Turns a batch of stored distances into each row's RowFactor, or into its encoded fuzzy weights.
#include "distances/direct.cuh"
#include "distances/split/points.cuh"
#include "fuzzy/tensor_cores/estimates.cuh"
#include "runtime/progress.cuh"

constexpr int THREADS = 256;
constexpr int TEAM = 8;

// Replaces the estimates below `threshold` by direct differences, four at a time, a team for each.
template <typename Element>
__device__ void recheck_small(const Rows<Element>& rows, int row, const Rows<float>& centers,
                              int first_center, float scale, float threshold, float floor,
                              float (&squared)[4], float* stored) {
  unsigned pending = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) pending |= unsigned(squared[i] < threshold) << i;
  while (const unsigned lanes = __ballot_sync(WHOLE_WARP, pending != 0)) {
    unsigned unassigned = lanes;
    for (int team = 0; team < lane_id() / TEAM; ++team) unassigned &= unassigned - 1;
    const int slot = __ffs(pending) - 1;
    const int center = __shfl_sync(WHOLE_WARP, first_center + slot, __ffs(unassigned) - 1);
    const float partial =
        unassigned ? share_of_distance<TEAM>(rows, row, centers, center, scale) : 0;
    const int rank = __popc(lanes & lower_lanes());
    const float direct =
        floor + __shfl_sync(WHOLE_WARP, across_lanes<TEAM>(partial, Sum()), rank * TEAM);
    if (pending != 0 && rank < WARP_SIZE / TEAM) {
#pragma unroll
      for (int i = 0; i < 4; ++i) squared[i] = i == slot ? direct : squared[i];
      stored[slot] = direct;
      pending &= pending - 1;
    }
  }
}

// For the results of estimate_distances. A team per row merges its tiles' normalisers, and the
// whole warp rechecks a tile that needs it. Rows that are only padding get no weight.
template <typename Element, template <typename> class Fuzzifier>
__device__ void reduce_normalizers(Block<THREADS, IS_HOPPER ? 4 : 3> block, Rows<Element> rows,
                                   RowWeights weights, Rows<float> centers, double scale,
                                   Fuzziness fuzziness, const float* squared_norms,
                                   float recheck_ratio, Estimates<Fuzzifier<float>> estimates,
                                   RowFactor<float>* factors, const Progress* progress) {
  if (has_stopped(progress)) return;
  const Fuzzifier<float> fuzzifier(fuzziness);
  const auto recheck_tile = [&](int row, int tile, float threshold) {
    const int center = tile * TILE_POINTS + 4 * lane_id();
    float* stored = estimates.at(row, center);
    const float far = infinity();
    const float4 four =
        center < estimates.stride ? *reinterpret_cast<float4*>(stored) : float4{far, far, far, far};
    float values[4] = {four.x, four.y, four.z, four.w};
    recheck_small(rows, row, centers, center, scale, threshold, fuzzifier.FLOOR, values, stored);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = fuzzifier.similarity(values[i]);
    return across_team(fuzzifier, fuzzifier.reduce(values), WARP_SIZE);
  };

  const int row = (block.x * THREADS + threadIdx.x) / TEAM;
  const float threshold = recheck_threshold(squared_norms[row], rows.n_features, recheck_ratio);
  const auto identity = fuzzifier.reduce({fuzzifier.similarity(infinity())});
  auto normalizer = identity;
  for (int first = 0; first < estimates.n_tiles(); first += TEAM) {
    const int tile = first + lane_id() % TEAM;
    TileNormalizer<Fuzzifier<float>> own{identity, infinity()};
    if (tile < estimates.n_tiles()) own = estimates.normalizer(row, tile);
    for (unsigned lanes = __ballot_sync(WHOLE_WARP, own.least < threshold); lanes != 0;
         lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const auto rechecked = recheck_tile(__shfl_sync(WHOLE_WARP, row, lane), first + lane % TEAM,
                                          __shfl_sync(WHOLE_WARP, threshold, lane));
      if (lane_id() == lane) own.normalizer = rechecked;
    }
    normalizer = fuzzifier.merged(normalizer, own.normalizer);
  }
  normalizer = across_team(fuzzifier, normalizer, TEAM);
  if (lane_id() % TEAM > 0) return;
  const float weight = row < rows.n_rows ? weights.at(row) : 0;
  factors[row] = fuzzifier.factor(normalizer, fuzzifier.encode(weight));
}

// Replaces float64 distances from all_distances by encoded fuzzy weights. A warp per row.
template <template <typename> class Fuzzifier>
__device__ void distances_to_weights(Block<THREADS> block, double* distances, int n_rows,
                                     int n_clusters, RowWeights weights, double scale,
                                     Fuzziness fuzziness, const Progress* progress) {
  const int row = block.x * (THREADS / WARP_SIZE) + warp_id();
  if (has_stopped(progress) || row >= n_rows) return;
  const Fuzzifier<double> fuzzifier(fuzziness);
  double* values = distances + Index(row) * n_clusters;
  auto normalizer = fuzzifier.reduce({fuzzifier.similarity(infinity())});
  for (int center = lane_id(); center < n_clusters; center += WARP_SIZE) {
    const double distance = values[center] * scale;
    values[center] = fuzzifier.similarity(distance * distance + fuzzifier.FLOOR);
    normalizer = fuzzifier.merged(normalizer, fuzzifier.reduce({values[center]}));
  }
  const RowFactor<double> factor = fuzzifier.factor(across_team(fuzzifier, normalizer, WARP_SIZE),
                                                    fuzzifier.encode(weights.at(row)));
  for (int center = lane_id(); center < n_clusters; center += WARP_SIZE) {
    values[center] = fuzzifier.encoded_weight(values[center], factor);
  }
}
