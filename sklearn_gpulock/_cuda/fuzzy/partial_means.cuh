// Partial means: each shard's weighted mean of its rows in each fuzzy cluster, and its weight.
//
// The accumulators then add these up as if they were weighted rows, under any strategy.
#pragma once

#include "rows/rows.cuh"
#include "runtime/warp.cuh"

// Folds one launch's sums for a shard and cluster into those of the launches before.
struct MeanMerger {
  double* mean;
  int n_features;
  double per_weight;
  double fraction;  // this launch's fraction of the weight so far

  // That of one lane in each group of LANES.
  template <int LANES>
  __device__ MeanMerger of_lane(int lane) const {
    const auto shared = [&](auto value) { return __shfl_sync(WHOLE_WARP, value, lane, LANES); };
    return {reinterpret_cast<double*>(shared(reinterpret_cast<Index>(mean))), n_features,
            shared(per_weight), shared(fraction)};
  }

  // `sum_of(i)` sums w * u^m * (x - origin) * scale, for feature `feature_of(i)`.
  template <int N, typename FeatureOf, typename SumOf, typename OriginOf>
  __device__ void merge(double inverse_scale, FeatureOf feature_of, SumOf sum_of,
                        OriginOf origin_of) const {
    // A group's loads come before its first store, or each would wait for its own trip to memory.
    // A larger group would not fit in the registers beside the sums.
    constexpr int GROUP = N < 8 ? N : 8;
#pragma unroll
    for (int first = 0; first < N; first += GROUP) {
      double merged[GROUP];
#pragma unroll
      for (int i = first; i < first + GROUP && i < N; ++i) {
        const int feature = min(feature_of(i), n_features - 1);
        const double before = fraction < 1 ? mean[feature] : 0;
        const double own = fma(sum_of(i), per_weight * inverse_scale, origin_of(i, feature));
        merged[i - first] = fma(own - before, fraction, before);
      }
#pragma unroll
      for (int i = first; i < first + GROUP && i < N; ++i) {
        if (feature_of(i) < n_features) mean[feature_of(i)] = merged[i - first];
      }
    }
  }
};

struct PartialMeans {
  double* means;         // [cluster][shard][feature]
  double* log2_weights;  // [slice][cluster][shard]: each slice of the features keeps its own
  int n_clusters;
  int n_shards;
  int n_features;
  int is_first;  // the launch that starts an iteration overwrites

  // The whole warp calls this. Of the lanes that share a cluster, one `is_writer`.
  __device__ MeanMerger open(int slice, int cluster, int shard, double weight, double log2_scale,
                             bool is_writer) const {
    const Index slot = Index(min(cluster, n_clusters - 1)) * n_shards + shard;
    double* log2_weight = log2_weights + Index(slice) * n_clusters * n_shards + slot;
    const bool exists = cluster < n_clusters;
    const double before = is_first || !exists ? -infinity() : *log2_weight;
    __syncwarp();  // every lane must have read the old weight before one replaces it

    double after = log2(weight) - log2_scale, fraction = 1;
    if (before > -infinity()) {
      const double larger = max(before, after), own = exp2(after - larger);
      const double both = own + exp2(before - larger);
      after = larger + log2(both);
      fraction = own / both;
    }
    if (exists && is_writer) *log2_weight = after;
    return {means + slot * n_features, n_features, weight > 0 ? 1 / weight : 0, fraction};
  }
};
