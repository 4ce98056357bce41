// The int8 copies by which k-means++ rules out that a candidate comes closer to a row.
// docs/exactness.md derives the bound.
//
// Under the scaling, a row is about `unit * spreads * integers`, feature by feature. The spreads
// pass to the candidate, which keeps two digits, so nearly all the error is the row's.
#pragma once

#include "rows/rows.cuh"
#include "runtime/fragments.cuh"

constexpr float LARGEST_DIGIT = 127, DIGIT_BASE = 128;
// A tile's eight columns are the high and the low digits of four candidates.
constexpr int TILE_SLOTS = 4;
constexpr int MOST_SLOTS = 16;
// No product of two units underflows, and no sum that the bound trusts overflows.
constexpr float LEAST_UNIT = 0x1p-60f, LARGEST_SQUARE = 0x1p100f;

// What a computed squared norm is multiplied by, to pay for all the bound's rounding in float32.
__device__ inline float rounded_down(int n_features) {
  return 1 - (n_features / 4 + 32) * 0x1p-23f;
}

struct __align__(8) QuantizedNorms {
  float squared_norm;  // of the copy, rounded down
  unsigned short unit_bits, residual_bits;

  __device__ float unit() const { return from_bfloat16(unit_bits); }
  // At least the distance from the row to its copy.
  __device__ float residual() const { return from_bfloat16(residual_bits); }
};

// A lane's part of a step is features 4 * quarter and 16 + 4 * quarter on, of its two lines.
struct QuantizedRows {
  uint4* fragments;       // [16 rows][step][lane]
  QuantizedNorms* norms;  // [row]
  const float* spreads;   // [step * STEP_BYTES], between 1/16 and 1
  int n_steps;

  __device__ uint4* fragment(Index number) const {
    return fragments + number * n_steps * WARP_SIZE + lane_id();
  }
};

struct __align__(8) QuantizedCandidate {
  float squared_norm;  // rounded down, or minus infinity if it bounds nothing
  float unit;

  // Takes the products of a row with the two digits. Each digit's rounding hides half a unit.
  __device__ float lower_bound(float row_unit, int high, int low, int n_features) const {
    const float product = fmaf(high, DIGIT_BASE, low + 64 * n_features);
    return fmaf(-2 * row_unit * unit, product, squared_norm);
  }
};

// A candidate whose `lower_bound` reaches this is no closer than the scaled squared distance.
__device__ inline float threshold_of(QuantizedNorms row, float squared_distance) {
  const float reach = (square_root(squared_distance) + row.residual()) * (1 + 0x1p-20f);
  return fmaf(reach, reach, -row.squared_norm);
}

// Four scaled features, from a multiple of four on.
template <typename Element>
__device__ float4 placed_four(const Rows<Element>& rows, Index row, int feature,
                              const ScalingFor<Element>& scaling) {
  const auto x = rows.four_at(row, feature), origin = scaling.origin.four_at(0, feature);
  return {scaling.place(x[0], origin[0]), scaling.place(x[1], origin[1]),
          scaling.place(x[2], origin[2]), scaling.place(x[3], origin[3])};
}

// Calls visit(value, spread, shift) for four features, of which each has a byte of a word.
template <typename Visit>
__device__ void for_each_byte(float4 values, const float* spreads, Visit visit) {
  const float4 own = __ldg(reinterpret_cast<const float4*>(spreads));
  visit(values.x, own.x, 0);
  visit(values.y, own.y, 8);
  visit(values.z, own.z, 16);
  visit(values.w, own.w, 24);
}

__device__ inline unsigned as_byte(float integer) { return __float2int_rn(integer) & 0xff; }
