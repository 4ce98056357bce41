// Makes the fp16 copies that the screen multiplies, and measures what each copy lost.
#include "progress.cuh"
#include "screen.cuh"

constexpr int WARPS = 8;
constexpr float LARGEST_HALF = 65504;

// Packs one quarter of a line, step by step.
struct LinePacker {
  float squared_norm = 0;
  float squared_residual = 0;

  template <typename T>
  __device__ uint2 pack(const Rows<T>& lines, Index line, int step, const Frame<T>& frame,
                        float sign) {
    const int feature = step * STEP_FEATURES + 4 * quarter_id();
    const auto origin = frame.origin.four_at(0, feature);
    const auto values = line < lines.n_rows ? lines.four_at(line, feature) : origin;
    unsigned halves[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float value = sign * frame.place(values[i], origin[i]);
      // Clamping keeps the products finite. The residual accounts for it.
      halves[i] = to_half(min(max(value, -LARGEST_HALF), LARGEST_HALF));
      const float residual = value - from_half(halves[i]);
      squared_norm = fmaf(value, value, squared_norm);
      squared_residual = fmaf(residual, residual, squared_residual);
    }
    return make_uint2(halves[0] | halves[1] << 16, halves[2] | halves[3] << 16);
  }

  __device__ void join_quarters() {
    squared_norm = across_lanes<QUARTERS>(squared_norm, Sum());
    squared_residual = across_lanes<QUARTERS>(squared_residual, Sum());
  }
};

// A warp per group of rows. The grid covers the padding after the last row too.
template <typename T>
__global__ void __launch_bounds__(WARPS * WARP_SIZE)
pack_rows(Rows<T> rows, Frame<T> frame, PackedRows packed) {
  const Index group = Index(blockIdx.x) * WARPS + warp_id();
  uint4* fragments = packed.fragments + group * packed.n_steps * 2 * WARP_SIZE + lane_id();
  LinePacker packers[4];
  for (int step = 0; step < packed.n_steps; ++step) {
    uint2 lines[4];
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      lines[r] = packers[r].pack(rows, group * WARP_ROWS + 8 * r + line_id(), step, frame, 1);
    }
    *fragments = make_uint4(lines[0].x, lines[1].x, lines[0].y, lines[1].y);
    fragments[WARP_SIZE] = make_uint4(lines[2].x, lines[3].x, lines[2].y, lines[3].y);
    fragments += 2 * WARP_SIZE;
  }

  unsigned norms[4];
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    packers[r].join_quarters();
    const float residual = sqrtf(packers[r].squared_residual);
    const float norm = sqrtf(packers[r].squared_norm) + residual + norm_padding(rows.n_features);
    norms[r] = RowNorms::above(norm, residual).bits;
  }
  if (quarter_id() == 0) {
    packed.norms[group * 8 + line_id()] = make_uint4(norms[0], norms[1], norms[2], norms[3]);
  }
}

// A block per fragment of centres, whose warps share out the steps. Centres are stored negated,
// so that the product subtracts.
template <typename T, int CHUNK_STEPS, int TILE_CENTERS>
__global__ void __launch_bounds__(WARPS * WARP_SIZE)
pack_centers(Rows<T> centers, Frame<T> frame, PackedCenters packed, const Progress* progress) {
  using Layout = Piece<CHUNK_STEPS, TILE_CENTERS>;
  __shared__ float2 squares[WARPS][FRAGMENT_LINES];
  if (is_frozen(progress)) return;

  const int tile = blockIdx.x / Layout::FRAGMENTS, fragment = blockIdx.x % Layout::FRAGMENTS;
  const int first_center = blockIdx.x * FRAGMENT_LINES;
  uint4* first_piece = packed.pieces + Index(tile) * packed.n_chunks * Layout::SIZE;
  LinePacker packers[2];
  for (int step = warp_id(); step < packed.n_chunks * CHUNK_STEPS; step += WARPS) {
    const uint2 low = packers[0].pack(centers, first_center + line_id(), step, frame, -1);
    const uint2 high = packers[1].pack(centers, first_center + 8 + line_id(), step, frame, -1);
    uint4* piece = first_piece + Index(step / CHUNK_STEPS) * Layout::SIZE;
    piece[(step % CHUNK_STEPS * Layout::FRAGMENTS + fragment) * WARP_SIZE + lane_id()] =
        make_uint4(low.x, low.y, high.x, high.y);
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    packers[r].join_quarters();
    if (quarter_id() == 0) {
      squares[warp_id()][8 * r + line_id()] =
          make_float2(packers[r].squared_norm, packers[r].squared_residual);
    }
  }
  __syncthreads();
  if (warp_id() > 0) return;

  CenterExtremes extremes;
  if (const int line = lane_id(); line < FRAGMENT_LINES) {
    float squared_norm = 0, squared_residual = 0;
    for (int warp = 0; warp < WARPS; ++warp) {
      squared_norm += squares[warp][line].x;
      squared_residual += squares[warp][line].y;
    }
    const float norm = sqrtf(squared_norm) + norm_padding(centers.n_features);
    const bool exists = first_center + line < centers.n_rows;
    const bool fits = exists && norm < LARGEST_NORM;
    if (exists) extremes.include(make_float4(norm, norm, fits ? sqrtf(squared_residual) / norm : 0, 0));

    // An accumulator holds two centres for each of two rows.
    float* accumulator =
        reinterpret_cast<float*>(first_piece + Layout::HALF_NORMS_AT + fragment * 8 + line / 2);
    accumulator[line % 2] = accumulator[line % 2 + 2] = fits ? squared_norm / 2 : UNREACHABLE;
  }
  extremes.include_warp();
  if (lane_id() == 0) {
    packed.extremes[blockIdx.x] =
        make_float4(extremes.least_norm, extremes.largest_norm, extremes.relative_residual, 0);
  }
}
