// Makes the fp16 copies that the screen multiplies.
#include "assign/screen/packing.cuh"
#include "runtime/progress.cuh"

constexpr int WARPS = 8;

template <typename Element>
__device__ constexpr int resident_packers() {
  const bool is_widened = sizeof(typename Rows<Element>::Stored) < sizeof(float);
  if (IS_HOPPER) return IS_DOUBLE<Element> && is_widened ? 3 : 4;
  return IS_DOUBLE<Element> || (IS_BLACKWELL && is_widened) ? 2 : 4;
}

// A warp per two fragments of rows. The grid covers the padding after the last row too.
template <typename Element>
__device__ void pack_rows(Block<WARPS * WARP_SIZE, resident_packers<Element>()> block,
                          Rows<Element> any_rows, ScalingFor<Element> any_scaling,
                          PackedRows packed, int chunk_steps) {
  RowPacker<2, true> packer(2 * (Index(block.x) * WARPS + warp_id()));
  with_known_alignment(any_rows, any_scaling.origin, [&](auto rows, auto origin) {
    for (int step = 0, left = chunk_steps; step < packed.n_steps;) {
      uint2 first[4], second[4];
      packer.pack(rows, {origin, any_scaling.scale}, step, first);
      if (left > 1) packer.pack(rows, {origin, any_scaling.scale}, step + 1, second);
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        const Index row = packer.first_row + 8 * r;
        if (left > 1) {
          *packed.pair(row, step) = make_uint4(first[r].x, first[r].y, second[r].x, second[r].y);
        } else {
          *packed.single(row, step) = first[r];
        }
      }
      step += min(left, 2);
      left = left > 2 ? left - 2 : chunk_steps;
    }
  });
  const float2 norms = packer.norm_and_residual(any_rows.n_features);
  packed.norms[packer.first_row + 8 * quarter_id()] = RowNorms::above(norms.x, norms.y).bits;
}

// A block per 16 centres, whose warps share out the steps. If there are `prices`, each is the
// square of one more feature in which the rows are 0, so it adds to the norm and to no product.
// Any `rounded` gets the centres in float32, for the recheck.
template <typename T>
__device__ void pack_centers(Block<WARPS * WARP_SIZE> block, Rows<T> centers, const double* prices,
                             Scaling<T> scaling, PackedCenters packed, int chunk_steps,
                             int tile_centers, float* rounded, const Progress* progress) {
  __shared__ float2 squares[WARPS][FRAGMENT_LINES];
  if (has_stopped(progress)) return;

  scaling.scale *= packed.center_scale;
  const int first_center = block.x * FRAGMENT_LINES, tile = first_center / tile_centers;
  const int size = piece_size(chunk_steps, tile_centers, packed.has_offset);
  uint4* first_piece = packed.pieces + Index(tile) * packed.n_chunks * size;
  LinePacker<true> packers[2];
  for (int step = warp_id(); step < packed.n_chunks * chunk_steps; step += WARPS) {
    uint4* places =
        first_piece + Index(step / chunk_steps) * size + step % chunk_steps * 2 * tile_centers;
    const auto origin = scaling.origin.four_at(0, first_feature_of(step));
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int center = first_center + 8 * r + line_id();
      const auto values = quarter_of(centers, center, step);
      const uint2 halves = packers[r].pack(values, origin, scaling);
      if (sizeof(T) > sizeof(float) && rounded != nullptr && center < centers.n_rows) {
        float* line = rounded + Index(center) * centers.n_features;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int feature = first_feature_of(step) + i;
          if (feature < centers.n_features) line[feature] = values[i];
        }
      }
      uint4* eight = places + place_of_center(center % tile_centers);
      reinterpret_cast<unsigned*>(eight)[quarter_id()] = halves.x;
      reinterpret_cast<unsigned*>(eight + tile_centers)[quarter_id()] = halves.y;
    }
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
    const bool exists = first_center + line < centers.n_rows;
    if (prices != nullptr && exists) {
      squared_norm += float(prices[first_center + line] * scaling.scale * scaling.scale);
    }
    const float norm = sqrtf(squared_norm) + norm_padding(centers.n_features);
    const bool fits = exists && norm < LARGEST_NORM;
    if (exists) {
      extremes.include(make_float4(norm, norm, fits ? sqrtf(squared_residual) / norm : 0, 0));
    }

    const int place = place_of_center(first_center % tile_centers + line);
    const float half_norm = fits ? squared_norm / 2 / packed.center_scale : UNREACHABLE;
    uint4* half_norms = first_piece + half_norms_at(chunk_steps, tile_centers);
    if (packed.has_offset) {
      half_norms[place] = OffsetNorm::of_center(half_norm);
    } else {
      // Four sums are two places for each of two rows.
      float* sums = reinterpret_cast<float*>(half_norms + place / 2);
      sums[place % 2] = sums[place % 2 + 2] = half_norm;
    }
  }
  extremes.include_warp();
  if (lane_id() == 0) {
    packed.extremes[block.x] =
        make_float4(extremes.least_norm, extremes.largest_norm, extremes.relative_residual, 0);
  }
}
