// Distances by direct differences, among them the one that has the last word on every label.
#pragma once

#include "ptx.cuh"
#include "rows.cuh"
#include "warp.cuh"

// float64, in feature order. The intrinsics stop the compiler from fusing, which NumPy cannot do.
// Unrolling hides loads, and costs registers that a kernel's rare path should not claim.
template <int UNROLL = 1, typename T>
__device__ double exact_distance(const Rows<T>& rows, Index row, const Rows<T>& others,
                                 Index other) {
  double sum = 0;
#pragma unroll UNROLL
  for (int feature = 0; feature < rows.n_features; feature += 4) {
    const auto x = rows.four_at(row, feature);
    const auto y = others.four_at(other, feature);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const double difference = __dsub_rn(widen(x[i]), widen(y[i]));
      sum = __dadd_rn(sum, __dmul_rn(difference, difference));
    }
  }
  return sum;
}

// This lane's share of a float32 squared distance that a team of lanes measures. Scaling keeps it
// clear of underflow and overflow.
template <int TEAM, typename T>
__device__ float share_of_distance(const Rows<T>& rows, Index row, const Rows<T>& centers, int center,
                                   T scale) {
  float sum = 0;
#pragma unroll 4
  for (int feature = 4 * (lane_id() % TEAM); feature < rows.n_features; feature += 4 * TEAM) {
    const auto x = rows.four_at(row, feature);
    const auto c = centers.four_at(center, feature);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float difference = static_cast<float>(x[i] * scale - c[i] * scale);
      sum = fmaf(difference, difference, sum);
    }
  }
  return sum;
}

// The nearest of the centres offered so far, the lowest on a tie.
struct Nearest {
  double distance = infinity();
  int center = 0x7fffffff;

  __device__ void offer(double other_distance, int other_center) {
    if (other_distance < distance || (other_distance == distance && other_center < center)) {
      distance = other_distance;
      center = other_center;
    }
  }

  template <int LANES>
  __device__ int among_lanes() {
#pragma unroll
    for (int gap = LANES / 2; gap > 0; gap /= 2) {
      const double other_distance = __shfl_xor_sync(WHOLE_WARP, distance, gap);
      offer(other_distance, __shfl_xor_sync(WHOLE_WARP, center, gap));
    }
    return center;
  }
};

// Per feature, more than underflow can take from a float32 squared distance in a frame.
constexpr float UNDERFLOW_ALLOWANCE = 0x1p-60f;
