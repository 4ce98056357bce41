// Makes the int8 copy of the rows, and measures what each lost.
#include "seeding/screen/quantized.cuh"

constexpr int WARPS = 4;
constexpr int RESIDENT = IS_HOPPER ? 7 : IS_BLACKWELL ? 3 : 0;

// Rounds a lane's quarter of one row.
template <typename Element>
struct RowQuantizer {
  const Rows<Element>& rows;
  const ScalingFor<Element>& scaling;
  const float* spreads;
  Index row;
  float unit = 0, squared_norm = 0, squared_residual = 0;

  template <typename Visit>
  __device__ void for_four(int first, Visit visit) const {
    const int feature = first + 4 * quarter_id();
    // Padding repeats the last row.
    for_each_byte(placed_four(rows, min(row, rows.n_rows - 1), feature, scaling), spreads + feature,
                  visit);
  }

  __device__ void choose_unit() {
    float largest = 0;
#pragma unroll 4
    for (int first = 0; first < rows.n_features; first += STEP_BYTES / 2) {
      for_four(first, [&](float value, float spread, int) {
        largest = max(largest, fabsf(value) * reciprocal(spread));
      });
    }
    largest = across_lanes<QUARTERS>(largest, Largest());
    unit = from_bfloat16(bfloat16_above(max(largest / LARGEST_DIGIT, LEAST_UNIT)));
  }

  __device__ unsigned word(int first) {
    unsigned bytes = 0;
    for_four(first, [&](float value, float spread, int shift) {
      const float step = unit * spread, integer = rintf(value * reciprocal(step));
      const float copy = integer * step;
      squared_norm = fmaf(copy, copy, squared_norm);
      squared_residual = fmaf(value - copy, value - copy, squared_residual);
      bytes |= as_byte(integer) << shift;
    });
    return bytes;
  }

  __device__ void store_norms(QuantizedNorms* norms) const {
    const float square = across_lanes<QUARTERS>(squared_norm, Sum());
    const float lost = sqrtf(across_lanes<QUARTERS>(squared_residual, Sum()));
    // Beside what was measured, the rounding and the underflow of the scaled row itself.
    const float residual = lost / rounded_down(rows.n_features) + 0x1p-21f * sqrtf(square) +
                           0x1p-40f * sqrtf(rows.n_features);
    if (quarter_id() > 0) return;
    norms[row] = {square * rounded_down(rows.n_features), bfloat16_above(unit),
                  bfloat16_above(square < LARGEST_SQUARE ? residual : infinity())};
  }
};

// A warp per fragment.
template <typename Element>
__device__ void quantize_rows(Block<WARPS * WARP_SIZE, RESIDENT> block, Rows<Element> any_rows,
                              ScalingFor<Element> any_scaling, QuantizedRows quantized) {
  const Index number = Index(block.x) * WARPS + warp_id();
  with_known_alignment(
      any_rows, any_scaling.origin, [&](Rows<Element> rows, Points<Element> origin) {
        const ScalingFor<Element> scaling{origin, any_scaling.scale};
        const Index row = number * FRAGMENT_LINES + line_id();
        RowQuantizer<Element> upper{rows, scaling, quantized.spreads, row};
        RowQuantizer<Element> lower{rows, scaling, quantized.spreads, row + 8};
        upper.choose_unit();
        lower.choose_unit();
        for (int step = 0; step < quantized.n_steps; ++step) {
          const int first = step * STEP_BYTES, second = first + STEP_BYTES / 2;
          quantized.fragment(number)[step * WARP_SIZE] = {upper.word(first), lower.word(first),
                                                          upper.word(second), lower.word(second)};
        }
        upper.store_norms(quantized.norms);
        lower.store_norms(quantized.norms);
      });
}
