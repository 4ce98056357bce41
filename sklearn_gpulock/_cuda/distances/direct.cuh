// Distances by direct differences, among them the one that has the last word on every label.
#pragma once

#include "rows/rows.cuh"
#include "runtime/ptx.cuh"
#include "runtime/warp.cuh"

// Calls visit(i, x, y) for each value x of a row, in feature order, and the value y of the i-th of
// N other rows. A team of lanes shares the features evenly. Unrolling hides loads, for registers.
template <int TEAM, int UNROLL, typename A, typename B, int N, typename Visit>
__device__ void for_each_feature(const Rows<A>& rows, Index row, const Rows<B>& others,
                                 const Index (&chosen)[N], Visit visit) {
  const int first = lane_id() % TEAM;
  if (rows.is_aligned && others.is_aligned) {
#pragma unroll UNROLL
    for (int four = first; four < rows.n_features / 4; four += TEAM) {
      const auto x = rows.aligned_four(row, four);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const auto y = others.aligned_four(chosen[i], four);
#pragma unroll
        for (int f = 0; f < 4; ++f) visit(i, x[f], y[f]);
      }
    }
  } else {
#pragma unroll 4
    for (int feature = first; feature < rows.n_features; feature += TEAM) {
      const auto x = rows.at(row, feature);
#pragma unroll
      for (int i = 0; i < N; ++i) visit(i, x, others.at(chosen[i], feature));
    }
  }
}

// float64, in feature order. The intrinsics stop the compiler from fusing, which NumPy cannot do.
template <int UNROLL = 1, typename A, typename B>
__device__ double exact_distance(const Rows<A>& rows, Index row, const Rows<B>& others,
                                 Index other) {
  double sum = 0;
  for_each_feature<1, UNROLL>(rows, row, others, {other}, [&](int, auto x, auto y) {
    const double difference = __dsub_rn(widen(x), widen(y));
    sum = __dadd_rn(sum, __dmul_rn(difference, difference));
  });
  return sum;
}

// This lane's part of a float64 squared distance that a team measures. The cache serves lanes that
// read adjacent values faster than lanes that each read a row.
template <int TEAM, typename A, typename B>
__device__ double part_of_distance(const Rows<A>& rows, Index row, const Rows<B>& others,
                                   Index other) {
  double sum = 0;
  constexpr int UNROLL = sizeof(typename Rows<A>::Stored) == sizeof(double) ? 2 : 4;
  for_each_feature<TEAM, UNROLL>(rows, row, others, {other}, [&](int, auto x, auto y) {
    const double difference = widen(x) - widen(y);
    sum += difference * difference;
  });
  return sum;
}

// Adds this lane's shares of N float32 squared distances that a team of lanes measures. Scaling
// keeps them clear of underflow and overflow.
template <int TEAM, typename Element, int N>
__device__ void add_shares(float (&shares)[N], const Rows<Element>& rows, Index row,
                           const Points<Element>& centers, const Index (&chosen)[N],
                           RealOf<Element> scale) {
  using T = RealOf<Element>;
  constexpr int UNROLL = N > 1 ? 1 : TEAM == 1 ? 2 : 3;
  for_each_feature<TEAM, UNROLL>(rows, row, centers, chosen, [&](int i, T x, T c) {
    const float difference = static_cast<float>(x * scale - c * scale);
    shares[i] = fmaf(difference, difference, shares[i]);
  });
}

template <int TEAM, typename Element>
__device__ float share_of_distance(const Rows<Element>& rows, Index row,
                                   const Points<Element>& centers, int center,
                                   RealOf<Element> scale) {
  float share[1] = {};
  add_shares<TEAM>(share, rows, row, centers, {center}, scale);
  return share[0];
}

// The nearest of the centres offered so far, the lowest on a tie.
struct Nearest {
  double distance = infinity();
  int center = 0x7fffffff;

  __device__ bool precedes(Nearest other) const {
    return distance < other.distance || (distance == other.distance && center < other.center);
  }

  __device__ void offer(double other_distance, int other_center) {
    if (const Nearest other{other_distance, other_center}; other.precedes(*this)) *this = other;
  }

  __device__ Nearest of_lane(int lane) const {
    return {__shfl_sync(WHOLE_WARP, distance, lane), __shfl_sync(WHOLE_WARP, center, lane)};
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

// Per feature, more than underflow can take from a scaled float32 squared distance.
constexpr float UNDERFLOW_ALLOWANCE = 0x1p-60f;
