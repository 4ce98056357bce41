// Matrix products to nearly float32 accuracy on the fp16 tensor cores: three of the four products
// of two split operands are summed.
#pragma once

#include "distances/split/points.cuh"
#include "runtime/ptx_hopper.cuh"

// Where fragments lie in shared memory: [high, low][8 features][point].
template <int POINTS, int STEPS>
struct SharedSplit {
  static constexpr int LOW = STEPS * 2 * POINTS, SIZE = 2 * LOW;

  // `unit` counts the SPLIT_SIZE uint4s of a fragment as they lie in global memory.
  __device__ static int at(int group, int step, unsigned unit) {
    return unit / 32 * LOW + (2 * step + unit / 16 % 2) * POINTS + group * FRAGMENT_LINES +
           unit % 16;
  }
};

// Who multiplies: each warp, or on Hopper a block of four warps together.
enum class Multiplier { Warp, Warpgroup };

// Ends a block's copies to shared memory. After it no warp still reads what it read before.
template <Multiplier BY>
__device__ void await_fragments() {
  finish_copies();
  if constexpr (BY == Multiplier::Warpgroup) publish_to_products();
  __syncthreads();
}

template <bool OVER_POINTS, int DEPTH, int COLUMNS>
using ProductLayout =
    SharedSplit<OVER_POINTS ? 16 * DEPTH : 8 * COLUMNS, OVER_POINTS ? COLUMNS / 2 : DEPTH>;

template <bool OVER_POINTS, int DEPTH, int COLUMNS>
__device__ void add_warp_product(float (&sums)[2][COLUMNS][4], const Split (&own)[2][DEPTH],
                                 const uint4* shared) {
  using Layout = ProductLayout<OVER_POINTS, DEPTH, COLUMNS>;
  // An operand is two adjacent registers, so the matrices are loaded in the order of their use.
  const unsigned swapped = lane_id() % 8 + lane_id() / 16 * 8 + lane_id() / 8 % 2 * 16;
  shared += Layout::at(0, 0, OVER_POINTS ? lane_id() : swapped);
#pragma unroll
  for (int w = 0; w < COLUMNS / 2; ++w) {
    scheduling_barrier();
    float parts[2][2][4] = {};
    const auto multiply = [&](uint4 upper, uint4 lower, uint4 b) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        multiply_add(parts[half][0], half ? lower : upper, b.x, b.y);
        multiply_add(parts[half][1], half ? lower : upper, b.z, b.w);
      }
    };
    uint4 high[DEPTH];
#pragma unroll
    for (int s = 0; s < DEPTH; ++s) {
      const int offset = Layout::at(OVER_POINTS ? s : w, OVER_POINTS ? w : s, 0);
      high[s] = load_matrices<OVER_POINTS>(shared, offset);
      multiply(own[0][s].low, own[1][s].low, high[s]);
      multiply(own[0][s].high, own[1][s].high,
               load_matrices<OVER_POINTS>(shared, offset + Layout::LOW));
    }
#pragma unroll
    for (int s = 0; s < DEPTH; ++s) multiply(own[0][s].high, own[1][s].high, high[s]);
#pragma unroll
    for (int i = 0; i < 16; ++i)
      sums[i / 8][2 * w + i / 4 % 2][i % 4] += parts[i / 8][i / 4 % 2][i % 4];
  }
}

template <bool OVER_POINTS, int DEPTH, int COLUMNS>
__device__ void add_warpgroup_product(float (&sums)[2][COLUMNS][4], const Split (&own)[2][DEPTH],
                                      const uint4* shared) {
  static_assert(COLUMNS % 8 == 0, "a product is 64 wide");
  using Layout = ProductLayout<OVER_POINTS, DEPTH, COLUMNS>;
  const auto all = SharedOperand<(OVER_POINTS ? 16 * DEPTH : 8 * COLUMNS), OVER_POINTS>::at(shared);
#pragma unroll
  for (int w = 0; w < COLUMNS / 2; w += 4) {
    const auto high = [&](int s) {
      return all + Layout::at(OVER_POINTS ? s : w, OVER_POINTS ? w : s, 0);
    };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float parts[32];
      begin_products();
      start_product<false>(parts, own[half][0].low, high(0));
#pragma unroll
      for (int s = 1; s < DEPTH; ++s) start_product(parts, own[half][s].low, high(s));
#pragma unroll
      for (int s = 0; s < DEPTH; ++s)
        start_product(parts, own[half][s].high, high(s) + Layout::LOW);
#pragma unroll
      for (int s = 0; s < DEPTH; ++s) start_product(parts, own[half][s].high, high(s));
      finish_products();
      pin(parts);
#pragma unroll
      for (int i = 0; i < 32; ++i) sums[half][2 * w + i / 4][i % 4] += parts[i];
      pin(sums[half]);  // or the additions wait, and each product needs registers of its own
    }
  }
}

// sums (32 x 8 COLUMNS) += own (32 x 16 DEPTH) * the fragments in `shared`, summed over their
// features or, with OVER_POINTS, over their points.
//
// Tensor cores truncate their sums, which would build up to a bias. So they start from zero, take
// the small terms first, and have their result added outside.
template <Multiplier BY, bool OVER_POINTS, typename Sums, typename Own>
__device__ void add_product(Sums& sums, const Own& own, const uint4* shared) {
  if constexpr (BY == Multiplier::Warpgroup) {
    add_warpgroup_product<OVER_POINTS>(sums, own, shared);
  } else {
    add_warp_product<OVER_POINTS>(sums, own, shared);
  }
}
