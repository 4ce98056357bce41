// Sums and maxima across threads. Each has a fixed order, so it repeats to the bit.
#pragma once

constexpr int WARP_SIZE = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ inline int lane_id() { return threadIdx.x % WARP_SIZE; }
__device__ inline int warp_id() { return threadIdx.x / WARP_SIZE; }
__device__ inline unsigned lower_lanes() { return (1u << lane_id()) - 1; }

__device__ inline float infinity() { return __uint_as_float(0x7f800000u); }

// Magnitudes compare as integers, so NaN beats infinity.
__device__ inline long long magnitude_of(double value) {
  return __double_as_longlong(value) & ~0ull >> 1;
}

struct Sum {
  template <typename V>
  __device__ V operator()(V a, V b) const {
    return a + b;
  }
};

struct Largest {
  template <typename V>
  __device__ V operator()(V a, V b) const {
    return max(a, b);
  }
};

struct Least {
  template <typename V>
  __device__ V operator()(V a, V b) const {
    return min(a, b);
  }
};

// Combines each aligned group of LANES lanes, and gives the result to all of them.
template <int LANES = WARP_SIZE, typename V, typename Combine>
__device__ V across_lanes(V value, Combine combine) {
#pragma unroll
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  return value;
}

template <typename V, typename Combine>
__device__ V across_block(V value, Combine combine) {
  __shared__ V of_warp[WARP_SIZE];
  value = across_lanes(value, combine);
  __syncthreads();  // an earlier call may still be reading of_warp
  if (lane_id() == 0) of_warp[warp_id()] = value;
  __syncthreads();
  value = of_warp[0];
  // Left to itself, the compiler unrolls loops over warps further, and they compile and run slower.
#pragma unroll 4
  for (int warp = 1; warp < blockDim.x / WARP_SIZE; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

template <typename V>
struct RunningSum {
  V before;  // the sum over lower threads
  V total;
};

template <typename V>
__device__ RunningSum<V> running_sum_across_block(V value) {
  __shared__ V of_warp[WARP_SIZE];
#pragma unroll
  for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
    const V below = __shfl_up_sync(WHOLE_WARP, value, distance);
    if (lane_id() >= distance) value += below;
  }
  const V in_lower_lanes = __shfl_up_sync(WHOLE_WARP, value, 1);
  __syncthreads();  // an earlier call may still be reading of_warp
  if (lane_id() == WARP_SIZE - 1) of_warp[warp_id()] = value;
  __syncthreads();
  RunningSum<V> sum{0, 0};
#pragma unroll 4
  for (int warp = 0; warp < blockDim.x / WARP_SIZE; ++warp) {
    if (warp == warp_id()) sum.before = sum.total + (lane_id() > 0 ? in_lower_lanes : V(0));
    sum.total += of_warp[warp];
  }
  return sum;
}
