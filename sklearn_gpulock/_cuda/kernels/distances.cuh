// Distances by direct differences, among them the one that has the last word on every label.
#pragma once

#include "ptx.cuh"
#include "rows.cuh"
#include "warp.cuh"

// Calls visit(x, y) for each pair of values of two rows, in feature order. A team of lanes shares
// them out evenly. Unrolling hides loads, and costs registers.
template <int TEAM, int UNROLL, typename T, typename Visit>
__device__ void for_each_feature(const Rows<T>& rows, Index row, const Rows<T>& others, Index other,
                                 Visit visit) {
  using Four = typename Rows<T>::Four;
  const int first = lane_id() % TEAM;
  if (rows.is_aligned && others.is_aligned) {
    const Four* xs = reinterpret_cast<const Four*>(rows.address(row, 0));
    const Four* ys = reinterpret_cast<const Four*>(others.address(other, 0));
#pragma unroll UNROLL
    for (int four = first; four < rows.n_features / 4; four += TEAM) {
      const Four x = xs[four], y = ys[four];
#pragma unroll
      for (int i = 0; i < 4; ++i) visit(x[i], y[i]);
    }
  } else {
#pragma unroll 4
    for (int feature = first; feature < rows.n_features; feature += TEAM) {
      visit(rows.at(row, feature), others.at(other, feature));
    }
  }
}

// float64, in feature order. The intrinsics stop the compiler from fusing, which NumPy cannot do.
template <int UNROLL = 1, typename T>
__device__ double exact_distance(const Rows<T>& rows, Index row, const Rows<T>& others,
                                 Index other) {
  double sum = 0;
  for_each_feature<1, UNROLL>(rows, row, others, other, [&](T x, T y) {
    const double difference = __dsub_rn(widen(x), widen(y));
    sum = __dadd_rn(sum, __dmul_rn(difference, difference));
  });
  return sum;
}

// This lane's share of a float32 squared distance that a team of lanes measures. Scaling keeps it
// clear of underflow and overflow.
template <int TEAM, typename T>
__device__ float share_of_distance(const Rows<T>& rows, Index row, const Rows<T>& centers,
                                   int center, T scale) {
  float sum = 0;
  for_each_feature<TEAM, TEAM == 1 ? 2 : 3>(rows, row, centers, center, [&](T x, T c) {
    const float difference = static_cast<float>(x * scale - c * scale);
    sum = fmaf(difference, difference, sum);
  });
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
