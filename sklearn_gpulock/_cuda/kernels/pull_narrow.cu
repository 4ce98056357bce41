// Fuzzy totals for few features and clusters, in one pass and all in registers.
//
// A team of lanes shares a row, and each lane owns some clusters. It sums the differences from
// its centres rather than the rows, so an offset in the data costs no accuracy.
#include "fuzzifiers.cuh"
#include "progress.cuh"
#include "tile_totals.cuh"

constexpr int THREADS = 128;
// Rows ahead, in steps of the loop, that are asked into the L2 cache.
constexpr int LOOK_AHEAD = 8;

// FEATURES is at least rows.n_features, and team_size * OWN at least the clusters. A warp is a shard.
template <typename T, typename Real, template <typename> class Fuzzifier, int FEATURES, int OWN>
__global__ void __launch_bounds__(THREADS, FEATURES <= 4 && sizeof(Real) == sizeof(float) ? 4 : 3)
pull_narrow(Rows<T> any_rows, RowWeights weights, Rows<T> centers, double scale, double m,
            int team_size, TileTotals tiles, const Progress* progress) {
  constexpr int FOURS = (FEATURES + 3) / 4;
  if (is_frozen(progress)) return;
  const Rows<T> rows = any_rows.template with_features<FEATURES>();
  const Fuzzifier<Real> fuzzifier(m);
  const int shard = blockIdx.x * (THREADS / WARP_SIZE) + warp_id();
  const int first_cluster = lane_id() % team_size * OWN, teams = WARP_SIZE / team_size;

  Real center[OWN][FEATURES], unless_real[OWN], gain[OWN];
#pragma unroll
  for (int c = 0; c < OWN; ++c) {
    const bool exists = first_cluster + c < centers.n_rows;
#pragma unroll
    for (int f = 0; f < FEATURES; ++f) {
      const bool is_read = exists && f < rows.n_features;
      center[c][f] = is_read ? widen(centers.at(first_cluster + c, f)) * scale : 0;
    }
    unless_real[c] = exists ? 0 : infinity();
    gain[c] = Fuzzifier<Real>::FIRST_GAIN;
  }

  Real sums[OWN][FEATURES + 1] = {};  // the last is the weight
  const int last_row = rows.n_rows - 1, stride = tiles.n_shards * teams;
  const int team = lane_id() / team_size;
  typename Rows<T>::Four x[FOURS];
  const auto load = [&](int row) {
#pragma unroll
    for (int i = 0; i < FOURS; ++i) x[i] = rows.four_at(min(row, last_row), 4 * i);
  };
  load(shard * teams + team);

  for (int first_row = shard * teams; first_row <= last_row; first_row += stride) {
    const int row = first_row + team;
    Real difference[OWN][FEATURES], nearness[OWN];
#pragma unroll
    for (int c = 0; c < OWN; ++c) {
      Real squared = unless_real[c];
#pragma unroll
      for (int f = 0; f < FEATURES; ++f) {
        difference[c][f] = fma(as<Real>(x[f / 4][f % 4]), Real(scale), -center[c][f]);
        squared = fma(difference[c][f], difference[c][f], squared);
      }
      nearness[c] = fuzzifier.nearness(squared);
    }
    load(row + stride);
    prefetch(rows.address(min(row + LOOK_AHEAD * stride, last_row), 0));

    Real weight_level = fuzzifier.level_of_bits(0);
    if (weights.weights != nullptr || row > last_row) {
      weight_level = fuzzifier.level_of_weight(row > last_row ? 0 : weights.at(row));
    }
    const auto tally = across_team(fuzzifier, fuzzifier.tally(nearness), team_size);
    const RowFactor<Real> factor = fuzzifier.factor(tally, weight_level);

    Real boosted[OWN];
    bool is_too_strong = false;
#pragma unroll
    for (int c = 0; c < OWN; ++c) {
      boosted[c] = fuzzifier.boosted(fuzzifier.level(nearness[c], factor), gain[c]);
      is_too_strong |= boosted[c] > fuzzifier.level_of_bits(40);
    }
    if (is_too_strong) {
#pragma unroll
      for (int c = 0; c < OWN; ++c) {
        const Real level = fuzzifier.level(nearness[c], factor);
        const Real rescaling = lower_gain(fuzzifier, gain[c], level, fuzzifier.level_of_bits(0));
#pragma unroll
        for (int f = 0; f <= FEATURES; ++f) sums[c][f] *= rescaling;
        boosted[c] = fuzzifier.boosted(level, gain[c]);
      }
    }
#pragma unroll
    for (int c = 0; c < OWN; ++c) {
      const Real pull = fuzzifier.pull(boosted[c]);
#pragma unroll
      for (int f = 0; f < FEATURES; ++f) sums[c][f] = fma(pull, difference[c][f], sums[c][f]);
      sums[c][FEATURES] += pull;
    }
  }

  const double inverse_scale = 1 / scale;
#pragma unroll
  for (int c = 0; c < OWN; ++c) {
    Real lowest = gain[c];
    for (int gap = team_size; gap < WARP_SIZE; gap *= 2) {
      lowest = min(lowest, __shfl_xor_sync(WHOLE_WARP, lowest, gap));
    }
    const Real rescaling = fuzzifier.rescaling(gain[c], lowest);
#pragma unroll
    for (int f = 0; f <= FEATURES; ++f) sums[c][f] *= rescaling;
    for (int gap = team_size; gap < WARP_SIZE; gap *= 2) {
#pragma unroll
      for (int f = 0; f <= FEATURES; ++f) sums[c][f] += __shfl_xor_sync(WHOLE_WARP, sums[c][f], gap);
    }
    const MeanMerger merger = tiles.open(0, first_cluster + c, shard, sums[c][FEATURES],
                                         fuzzifier.log2_of_gain(lowest), team == 0);
    if (team > 0 || first_cluster + c >= centers.n_rows) continue;
#pragma unroll
    for (int f = 0; f < FEATURES; ++f) {
      if (f < rows.n_features) merger.merge(f, sums[c][f], center[c][f] * inverse_scale, inverse_scale);
    }
  }
}
