// What each shard of rows adds to each fuzzy cluster: a weighted mean and its weight.
//
// The accumulators then add these up as if they were weighted rows, under any strategy.
#pragma once

#include "rows.cuh"
#include "warp.cuh"

// Folds one launch's sums for a shard and cluster into those of the launches before.
struct MeanMerger {
  double* mean;
  double per_weight;
  double share;  // this launch's share of the weight so far

  // `sum` is of pull * (x - origin) * scale.
  __device__ void merge(int feature, double sum, double origin, double inverse_scale) const {
    const double own = origin + sum * per_weight * inverse_scale;
    mean[feature] = share == 1 ? own : fma(own - mean[feature], share, mean[feature]);
  }
};

struct TileTotals {
  double* means;         // [cluster][shard][feature]
  double* log2_weights;  // [slice][cluster][shard]: each slice of the features keeps its own
  int n_clusters;
  int n_shards;
  int n_features;
  int is_first;  // the launch that starts an iteration overwrites

  // The whole warp calls this. Of the lanes that share a cluster, one `is_writer`.
  __device__ MeanMerger open(int slice, int cluster, int shard, double weight, double log2_gain,
                             bool is_writer) const {
    const Index tile = Index(min(cluster, n_clusters - 1)) * n_shards + shard;
    double* log2_weight = log2_weights + Index(slice) * n_clusters * n_shards + tile;
    const bool exists = cluster < n_clusters;
    const double before = is_first || !exists ? -infinity() : *log2_weight;
    __syncwarp();  // every lane must have read the old weight before one replaces it

    double after = log2(weight) - log2_gain, share = 1;
    if (before > -infinity()) {
      const double larger = max(before, after), own = exp2(after - larger);
      const double both = own + exp2(before - larger);
      after = larger + log2(both);
      share = own / both;
    }
    if (exists && is_writer) *log2_weight = after;
    return {means + tile * n_features, weight > 0 ? 1 / weight : 0, share};
  }
};
