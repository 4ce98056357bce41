// Fuzzy sums on the tensor cores. A warp owns 32 clusters, and tiles of 32 rows pass through
// shared memory. Fuzzy weights go from registers straight into the product with the rows.
//
// A ThreadTile is a lane's [4 clusters][8 rows] of a tile: four clusters from 4 * line_id(), and
// two rows from 2 * quarter_id() of every eight.
#include "distances/direct.cuh"
#include "distances/split/product.cuh"
#include "fuzzy/fuzzifiers.cuh"
#include "fuzzy/partial_means.cuh"
#include "runtime/progress.cuh"

constexpr int TILE_ROWS = 32, WARP_CLUSTERS = 32, MOST_WARPS = 8;
// A cluster's largest weight is kept between these powers of two: high in fp16's range, but in it.
constexpr int TARGET_BITS = 10, LIMIT_BITS = 14;

using ThreadTile = float[4][8];

__device__ inline int row_in_tile(int i) { return i / 2 * 8 + 2 * quarter_id() + i % 2; }

// Two buffers, each for STEPS steps of a tile's rows and each row's Metadata.
template <int STEPS, typename Metadata, Multiplier BY>
struct __align__(128) DoubleBuffer {
  using Layout = SharedSplit<TILE_ROWS, STEPS>;
  static constexpr int METADATA_SIZE = TILE_ROWS * sizeof(Metadata) / 16;
  uint4 buffers[2][Layout::SIZE + METADATA_SIZE];

  __device__ void fetch(int buffer, const SplitPoints& rows, const Metadata* metadata, int tile,
                        int first_step) {
    // Steps past the last are left as they are. What comes of them is never stored.
    const int size = min(STEPS, rows.n_steps - first_step) * rows.fragment_size;
    const uint4* upper = rows.fragment(2 * tile, first_step);
    const uint4* lower = rows.fragment(2 * tile + 1, first_step);
    for (int i = threadIdx.x; i < size; i += blockDim.x) {
      // Without low parts, a warp's 32 units are a step's high part.
      const unsigned unit = rows.has_low_parts() ? i : 2 * i - lane_id();
      uint4* target = buffers[buffer] + Layout::at(0, unit / SPLIT_SIZE, unit % SPLIT_SIZE);
      start_copy(target, upper + i);
      start_copy(target + FRAGMENT_LINES, lower + i);
    }
    if (threadIdx.x < METADATA_SIZE) {
      start_copy(buffers[buffer] + Layout::SIZE + threadIdx.x,
                 reinterpret_cast<const uint4*>(metadata + tile * TILE_ROWS) + threadIdx.x);
    }
  }

  // Calls visit(tile, fragments, metadata) for every n_shards-th tile from `shard` on.
  template <typename Visit>
  __device__ void for_each_tile(const SplitPoints& rows, const Metadata* metadata, int first_step,
                                int n_tiles, int shard, int n_shards, Visit visit) {
    for (int i = Layout::LOW + threadIdx.x; !rows.has_low_parts() && i < Layout::SIZE;
         i += blockDim.x) {
      buffers[0][i] = buffers[1][i] = {};
    }
    if (shard < n_tiles) fetch(0, rows, metadata, shard, first_step);
    for (int tile = shard, buffer = 0; tile < n_tiles; tile += n_shards, buffer ^= 1) {
      await_fragments<BY>();
      if (tile + n_shards < n_tiles) fetch(buffer ^ 1, rows, metadata, tile + n_shards, first_step);
      visit(tile, buffers[buffer],
            reinterpret_cast<const Metadata*>(buffers[buffer] + Layout::SIZE));
    }
  }
};

// A warp's sums of fuzzy weights times rows, over STEPS steps of features.
template <int STEPS, typename Fuzzifier>
struct WarpSums {
  const Fuzzifier& fuzzifier;
  float sums[2][2 * STEPS][4] = {};
  float weights[4] = {};
  float scales[4] = {Fuzzifier::INITIAL_SCALE, Fuzzifier::INITIAL_SCALE, Fuzzifier::INITIAL_SCALE,
                     Fuzzifier::INITIAL_SCALE};

  __device__ float& sum(int c, int i) { return sums[c / 2][i / 2][c % 2 * 2 + i % 2]; }

  // From similarities, which it overwrites.
  __device__ void split_weights(ThreadTile& tile, const RowFactor<float>* factors,
                                Split (&fuzzy_weights)[2][2]) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const RowFactor<float> factor = factors[row_in_tile(i)];
#pragma unroll
      for (int c = 0; c < 4; ++c) tile[c][i] = fuzzifier.encoded_weight(tile[c][i], factor);
    }
    keep_in_range(tile);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int group = 0; group < 2; ++group) {
        float values[2][4];
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const int c = 2 * half + j;
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            values[j][i] = fuzzifier.decode(fuzzifier.scaled(tile[c][4 * group + i], scales[c]));
          }
          weights[c] += (values[j][0] + values[j][1]) + (values[j][2] + values[j][3]);
        }
        fuzzy_weights[half][group] = Split::of(values[0], values[1]);
      }
    }
  }

  __device__ void keep_in_range(const ThreadTile& encoded) {
    float highest[4];
    bool is_too_large = false;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      highest[c] = encoded[c][0];
#pragma unroll
      for (int i = 1; i < 8; ++i) highest[c] = max(highest[c], encoded[c][i]);
      is_too_large |= fuzzifier.scaled(highest[c], scales[c]) > fuzzifier.encode_exp2(LIMIT_BITS);
    }
    if (!__any_sync(WHOLE_WARP, is_too_large)) return;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const float rescaling =
          lower_scale(fuzzifier, scales[c], across_lanes<QUARTERS>(highest[c], Largest()),
                      fuzzifier.encode_exp2(TARGET_BITS));
      weights[c] *= rescaling;
#pragma unroll
      for (int i = 0; i < 4 * STEPS; ++i) sum(c, i) *= rescaling;
    }
  }

  // The weights were divided by 2 ^ log2_units[cluster][shard], unless that is null.
  //
  // A copy of this code for each cluster would take most of a first fit to compile. So each quarter
  // opens one cluster, and the sums of each in turn move to the first's registers.
  __device__ void merge_into(const PartialMeans& partials, const SplitScaling<float>& scaling,
                             int slice, int first_cluster, int shard, const float* log2_units) {
    const double inverse_scale = 1 / scaling.common.scale;
    const auto feature_of = [&](int i) { return slice * STEPS * STEP_FEATURES + row_in_tile(i); };
    double weight = 0;
    float scale = 0;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const double total = across_lanes<QUARTERS>(double(weights[c]), Sum());
      // Without a shuffle this becomes scales[quarter_id()], and all sums move to local memory.
      const float common = __shfl_sync(WHOLE_WARP, scales[c], c, QUARTERS);
      if (c == quarter_id()) weight = total, scale = common;
    }
    const int cluster = first_cluster + quarter_id();
    const Index slot = Index(min(cluster, partials.n_clusters - 1)) * partials.n_shards + shard;
    const double log2_scale = fuzzifier.log2_of_scale(scale) - (log2_units ? log2_units[slot] : 0);
    const MeanMerger own = partials.open(slice, cluster, shard, weight, log2_scale, true);
#pragma unroll 1
    for (int c = 0; c < 4; ++c) {
      const MeanMerger merger = own.of_lane<QUARTERS>(c);
      if (first_cluster + c < partials.n_clusters) {
        merger.merge<4 * STEPS>(
            inverse_scale, feature_of,
            [&](int i) {
              const float unit = scaling.of_feature(min(feature_of(i), partials.n_features - 1)).y;
              return double(sum(0, i)) * unit;
            },
            [&](int, int feature) { return widen(scaling.common.origin.at(0, feature)); });
      }
#pragma unroll
      for (int i = 0; i < 4 * STEPS; ++i) {
        sum(0, i) = sum(1, i), sum(1, i) = sum(2, i), sum(2, i) = sum(3, i);
      }
    }
  }
};

// Replaces the estimates below their row's threshold by direct differences.
template <typename Element>
__device__ void recheck_small(ThreadTile& squared, const float (&thresholds)[8],
                              const Rows<Element>& rows, int first_row, const Rows<float>& centers,
                              int first_cluster, float scale, float floor) {
  bool any = false;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    any |=
        min(min(squared[0][i], squared[1][i]), min(squared[2][i], squared[3][i])) < thresholds[i];
  }
  if (!any) return;
  unsigned pending = 0;
#pragma unroll
  for (int i = 0; i < 32; ++i) pending |= unsigned(squared[i / 8][i % 8] < thresholds[i % 8]) << i;
  for (; pending != 0; pending &= pending - 1) {
    const int slot = __ffs(pending) - 1;
    const int row = first_row + row_in_tile(slot % 8);
    const float direct =
        floor + share_of_distance<1>(rows, row, centers, first_cluster + slot / 8, scale);
#pragma unroll
    for (int i = 0; i < 32; ++i) squared[i / 8][i % 8] = i == slot ? direct : squared[i / 8][i % 8];
  }
}

// Merges the normalisers of a lane's eight rows over the warp's clusters. Each exchange halves the
// rows that a lane keeps, and it ends with that of row_in_tile(line_id()).
template <typename Fuzzifier, typename Normalizer>
__device__ Normalizer reduce_scatter(const Fuzzifier& fuzzifier, Normalizer (&normalizers)[8]) {
#pragma unroll
  for (int kept = 4; kept > 0; kept /= 2) {
    const bool keeps_upper = line_id() & kept;
#pragma unroll
    for (int i = 0; i < kept; ++i) {
      const Normalizer lower = normalizers[i], upper = normalizers[i + kept];
      normalizers[i] =
          fuzzifier.merged(keeps_upper ? upper : lower,
                           fuzzifier.from_lane(keeps_upper ? lower : upper, kept * QUARTERS));
    }
  }
  return normalizers[0];
}

// For up to 64 features and 256 clusters. A block holds all centres in registers and is a shard,
// so distances, memberships and sums take one pass and nothing is stored between them.
template <typename Element, template <typename> class Fuzzifier, int STEPS>
__device__ void fuzzy_sums_fused(Block<MOST_WARPS * WARP_SIZE, STEPS == 1 ? 2 : 1> block,
                                 Rows<Element> rows, SplitPoints split_rows, RowWeights weights,
                                 Rows<float> centers, SplitScaling<float> scaling,
                                 Fuzziness fuzziness, float recheck_ratio, PartialMeans partials,
                                 const Progress* progress) {
  using Normalizer = typename Fuzzifier<float>::Normalizer;
  __shared__ DoubleBuffer<STEPS, float, Multiplier::Warp> buffer;
  __shared__ Normalizer warp_normalizers[MOST_WARPS][TILE_ROWS];
  __shared__ RowFactor<float> warp_factors[MOST_WARPS][TILE_ROWS];
  if (has_stopped(progress)) return;
  const Fuzzifier<float> fuzzifier(fuzziness);
  const int first_cluster = warp_id() * WARP_CLUSTERS + 4 * line_id();

  Split own[2][STEPS] = {};
  double wide_norms[4] = {};
  // Not unrolled, for the sake of compiling. Each step enters last, and moves forward from there.
#pragma unroll 1
  for (int step = 0; step < STEPS; ++step) {
#pragma unroll
    for (int c = 0; c < 4; c += 2) {
      float upper[4], lower[4];
      read_quarter(centers, first_cluster + c, step, scaling, true, upper, wide_norms[c]);
      read_quarter(centers, first_cluster + c + 1, step, scaling, true, lower, wide_norms[c + 1]);
#pragma unroll
      for (int i = 0; i < STEPS - 1; ++i) own[c / 2][i] = own[c / 2][i + 1];
      own[c / 2][STEPS - 1] = Split::of(upper, lower);
    }
  }
  float center_norms[4];
#pragma unroll
  for (int c = 0; c < 4; ++c) {
    center_norms[c] = across_lanes<QUARTERS>(wide_norms[c], Sum());
    if (first_cluster + c >= centers.n_rows) center_norms[c] = infinity();
  }

  WarpSums<STEPS, Fuzzifier<float>> totals{fuzzifier};
  const auto add_tile = [&](int tile, const uint4* fragments, const float* row_norms) {
    const int own_row = tile * TILE_ROWS + lane_id();
    const float weight = own_row < rows.n_rows ? weights.at(own_row) : 0;

    float products[2][4][4], thresholds[8];
    const auto product = [&](int c, int i) -> float& {
      return products[c / 2][i / 2][c % 2 * 2 + i % 2];
    };
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float row_norm = row_norms[row_in_tile(i)];
      thresholds[i] = recheck_threshold(row_norm, rows.n_features, recheck_ratio);
#pragma unroll
      for (int c = 0; c < 4; ++c) product(c, i) = row_norm + center_norms[c];
    }
    add_product<Multiplier::Warp, false>(products, own, fragments);
    ThreadTile values;
#pragma unroll
    for (int i = 0; i < 32; ++i) values[i / 8][i % 8] = product(i / 8, i % 8);
    recheck_small(values, thresholds, rows, tile * TILE_ROWS, centers, first_cluster,
                  scaling.common.scale, fuzzifier.FLOOR);

    Normalizer normalizers[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
#pragma unroll
      for (int c = 0; c < 4; ++c) values[c][i] = fuzzifier.similarity(values[c][i]);
      normalizers[i] = fuzzifier.reduce({values[0][i], values[1][i], values[2][i], values[3][i]});
    }
    warp_normalizers[warp_id()][row_in_tile(line_id())] = reduce_scatter(fuzzifier, normalizers);
    __syncthreads();  // a row's factor needs every warp's clusters
    Normalizer normalizer = warp_normalizers[0][lane_id()];
    for (int warp = 1; warp < blockDim.x / WARP_SIZE; ++warp) {
      normalizer = fuzzifier.merged(normalizer, warp_normalizers[warp][lane_id()]);
    }
    warp_factors[warp_id()][lane_id()] = fuzzifier.factor(normalizer, fuzzifier.encode(weight));
    __syncwarp();

    Split fuzzy_weights[2][2];
    totals.split_weights(values, warp_factors[warp_id()], fuzzy_weights);
    add_product<Multiplier::Warp, true>(totals.sums, fuzzy_weights, fragments);
  };
  const int n_tiles = (rows.n_rows + TILE_ROWS - 1) / TILE_ROWS;
  buffer.for_each_tile(split_rows, split_rows.squared_norms, 0, n_tiles, block.x, partials.n_shards,
                       add_tile);
  totals.merge_into(partials, scaling, 0, first_cluster, block.x, nullptr);
}

constexpr int STORED_WARPS = 4;

// For any shape, from a batch's stored squared distances. Blocks form a grid of slices of the
// features, by groups of clusters, by shards.
template <template <typename> class Fuzzifier, int STEPS, Multiplier BY>
__device__ void fuzzy_sums_stored(Block<STORED_WARPS * WARP_SIZE, 2> block, SplitPoints rows,
                                  int n_tiles, const float* squared, int stride,
                                  const RowFactor<float>* factors, const float* log2_units,
                                  SplitScaling<float> scaling, Fuzziness fuzziness,
                                  PartialMeans partials, const Progress* progress) {
  __shared__ DoubleBuffer<STEPS, RowFactor<float>, BY> buffer;
  if (has_stopped(progress)) return;
  const Fuzzifier<float> fuzzifier(fuzziness);
  const int n_slices = (rows.n_steps + STEPS - 1) / STEPS;
  const int slice = block.x % n_slices, shard = block.y;
  const int first_cluster =
      block.x / n_slices * blockDim.x + warp_id() * WARP_CLUSTERS + 4 * line_id();

  float4 next[8];
  const auto load = [&](int tile) {
    const float* corner = squared + Index(min(tile, n_tiles - 1)) * TILE_ROWS * stride +
                          min(first_cluster, stride - 4);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      next[i] = __ldg(reinterpret_cast<const float4*>(corner + row_in_tile(i) * stride));
    }
  };
  load(shard);

  WarpSums<STEPS, Fuzzifier<float>> totals{fuzzifier};
  const auto add_tile = [&](int tile, const uint4* fragments,
                            const RowFactor<float>* tile_factors) {
    ThreadTile similarity;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float four[4] = {next[i].x, next[i].y, next[i].z, next[i].w};
#pragma unroll
      for (int c = 0; c < 4; ++c) similarity[c][i] = fuzzifier.similarity(four[c]);
    }
    Split fuzzy_weights[2][2];
    totals.split_weights(similarity, tile_factors, fuzzy_weights);
    load(tile + partials.n_shards);
    add_product<BY, true>(totals.sums, fuzzy_weights, fragments);
  };
  buffer.for_each_tile(rows, factors, slice * STEPS, n_tiles, shard, partials.n_shards, add_tile);
  totals.merge_into(partials, scaling, slice, first_cluster, shard, log2_units);
}
