// Points (rows or centres) as pairs of halves: each value's fp16, and the fp16 of the residual.
#pragma once

#include "rows/rows.cuh"
#include "runtime/fragments.cuh"
#include "runtime/ptx.cuh"

// A lane's part of a fragment, as the first operand of multiply_add.
struct Split {
  uint4 high, low;

  // Points `line_id()` and `line_id() + 8`, by features 2 * quarter, +1, +8 and +9.
  __device__ static Split of(const float (&upper)[4], const float (&lower)[4]) {
    Split split;
    split_pair(upper[0], upper[1], split.high.x, split.low.x);
    split_pair(lower[0], lower[1], split.high.y, split.low.y);
    split_pair(upper[2], upper[3], split.high.z, split.low.z);
    split_pair(lower[2], lower[3], split.high.w, split.low.w);
    return split;
  }

  __device__ static void split_pair(float first, float second, unsigned& high, unsigned& low) {
    high = to_halves(first, second);
    low = to_halves(first - from_half(high), second - from_half(high >> 16));
  }
};

// In memory a fragment is its high and its low part, each four 8 x 8 matrices for load_matrices.
constexpr int SPLIT_SIZE = 2 * WARP_SIZE;

// Points are padded to a multiple of this.
constexpr int TILE_POINTS = 128;

struct SplitPoints {
  uint4* fragments;  // [16 points][step][fragment_size]
  float* squared_norms;
  int n_steps;
  int fragment_size;  // half of SPLIT_SIZE if all low parts are 0, and so are not stored

  __device__ bool has_low_parts() const { return fragment_size == SPLIT_SIZE; }

  __device__ uint4* fragment(Index group, int step) const {
    return fragments + (group * n_steps + step) * fragment_size;
  }
};

// A feature that would lose its bits to the bottom of fp16's range is scaled up in the rows, and
// down in the centres, which leaves their products as they were.
template <typename T>
struct SplitScaling {
  Scaling<T> common;
  const float2* feature_scales;  // [feature]: a power of two and its inverse. Null if all are 1.

  __device__ float2 of_feature(int feature) const {
    return feature_scales ? __ldg(feature_scales + feature) : float2{1, 1};
  }
};

// Centres are stored times this, so that norms plus a product make a squared distance.
constexpr float CENTER_FACTOR = -2;

// Reads a lane's four values of one point and step, as they are to be split.
template <typename Element>
__device__ void read_quarter(const Rows<Element>& points, Index point, int step,
                             const SplitScaling<RealOf<Element>>& scaling, bool is_center,
                             float (&values)[4], double& squared_norm) {
  float squares = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int feature = step * STEP_FEATURES + i / 2 * 8 + 2 * quarter_id() + i % 2;
    const bool exists = point < points.n_rows && feature < points.n_features;
    const float value = exists ? scaling.common.place(points.at(point, feature),
                                                      scaling.common.origin.at(0, feature))
                               : 0;
    const float2 scales = scaling.of_feature(min(feature, points.n_features - 1));
    squares = fmaf(value, value, squares);
    values[i] = value * (is_center ? CENTER_FACTOR * scales.y : scales.x);
  }
  squared_norm += squares;
}

// A squared distance from a split product is too inexact below this, and is measured directly.
// docs/exactness.md explains the limit.
__device__ inline float recheck_threshold(float row_squared_norm, int n_features, float ratio) {
  return ratio * (row_squared_norm + n_features * 0x1p-6f);
}
