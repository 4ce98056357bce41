// What packing, screening and rechecking agree on: the fp16 layouts and the error bound, which
// docs/exactness.md derives.
//
// A centre's score for a row is |c|^2 / 2 - x.c, once both are shifted and scaled. The nearest has
// the lowest. Some screens add an offset to all of a row's scores, so that none is negative.
#pragma once

#include "assign/labels.cuh"
#include "distances/direct.cuh"
#include "runtime/fragments.cuh"

// A lane's part of a step is features 4 * quarter to 4 * quarter + 3 of each of its lines. Rows lie
// one after another, so that any can be gathered. Within a chunk of steps, the parts of each pair
// of steps are adjacent, and take one load.
struct PackedRows {
  uint2* parts;     // [row][chunk][pair of steps][quarter][2], and [quarter] for an odd last step
  unsigned* norms;  // a RowNorms per row
  int n_steps;

  __device__ uint2* step_of(Index row, int step) const {
    return parts + (row * n_steps + step) * QUARTERS;
  }
  __device__ uint2* single(Index row, int step) const { return step_of(row, step) + quarter_id(); }
  __device__ uint4* pair(Index row, int step) const {
    return reinterpret_cast<uint4*>(step_of(row, step)) + quarter_id();
  }
};

// Centres are stored in the pieces that the screen copies to shared memory: for each tile of
// centres, one piece per chunk of steps. A piece is [step][2][place], of eight halves each.
// The first of a tile goes on with the halves of the squared norms: as the sums hold them,
// [8 places][quarter], or for a screen with offsets as an OffsetNorm per place.
struct PackedCenters {
  uint4* pieces;
  float4* extremes;  // per 16 centres: a CenterExtremes
  int n_tiles;
  int n_chunks;
  float center_scale;  // a power of two by which centres are stored larger, and scores come out
                       // smaller
  int has_offset;
};

__device__ constexpr int half_norms_at(int steps, int tile_centers) {
  return steps * 2 * tile_centers;
}

__device__ constexpr int piece_size(int steps, int tile_centers, bool has_offset) {
  return half_norms_at(steps, tile_centers) + tile_centers / (has_offset ? 1 : 2);
}

// Lets the tensor cores add half a squared norm and an offset, as a product of four bfloat16:
// (three parts of the half norm, 1) times (1, 1, 1, offset).
struct OffsetNorm {
  static constexpr unsigned ONE = 0x3f80, UPPER = 0xffff0000;

  // Three parts of eight bits hold a float exactly.
  __device__ static uint4 of_center(float half_norm) {
    unsigned parts[3];
    for (unsigned& part : parts) {
      part = __float_as_uint(half_norm) & UPPER;
      half_norm -= __uint_as_float(part);
    }
    return make_uint4(parts[0] >> 16 | parts[1], parts[2] >> 16 | ONE << 16, 0, 0);
  }

  // A lane's part of a fragment, for offsets that fit in bfloat16. What the last two quarters hold
  // meets the centres' zeros.
  __device__ static uint4 of_rows(float upper_offset, float lower_offset) {
    const auto pair = [](float offset) {
      return ONE | (quarter_id() == 0 ? ONE << 16 : __float_as_uint(offset));
    };
    return make_uint4(pair(upper_offset), pair(lower_offset), 0, 0);
  }
};

// A lane gets the scores of places 2 * quarter and 2 * quarter + 1 in every eight. Centres are
// placed so that each 16 of those scores belong to adjacent centres.
__device__ inline int center_of_score(unsigned score, int quarter) {
  return score / 16 * 64 + 16 * quarter + score % 16;
}

__device__ inline int place_of_center(unsigned center) {
  return center / 64 * 64 + center % 16 / 2 * 8 + center / 16 % QUARTERS * 2 + center % 2;
}

// A centre beyond this may not fit in fp16. It gets UNREACHABLE for a score, as padding does.
constexpr float LARGEST_NORM = 0x1p15f;
constexpr float UNREACHABLE = 1e30f;

// Added to every norm, so that errors in fp16's subnormal range are relative errors too.
__device__ inline float norm_padding(int n_features) { return 0x1p-14f * sqrtf(n_features); }

// Upper bounds on a row's padded norm and on the norm of what fp16 lost: the first 20 and 12 bits
// of two floats, without their signs.
struct RowNorms {
  unsigned bits;

  __device__ static RowNorms above(float norm, float residual) {
    const auto round_up = [](float value, int n_dropped) {
      return (__float_as_uint(value) + (1u << n_dropped) - 1) >> n_dropped;
    };
    return {round_up(norm, 11) << 12 | round_up(residual, 19)};
  }
  __device__ float norm() const { return __uint_as_float(bits >> 12 << 11); }
  __device__ float residual() const { return __uint_as_float((bits & 0xfffu) << 19); }
};

struct CenterExtremes {
  float least_norm = infinity();
  float largest_norm = 0;
  float relative_residual = 0;

  __device__ void include(float4 other) {
    least_norm = min(least_norm, other.x);
    largest_norm = max(largest_norm, other.y);
    relative_residual = max(relative_residual, other.z);
  }
  __device__ void include_warp() {
    least_norm = across_lanes(least_norm, Least());
    largest_norm = across_lanes(largest_norm, Largest());
    relative_residual = across_lanes(relative_residual, Largest());
  }

  // The warp pools what pack_centers found.
  __device__ static CenterExtremes of_all(const float4* parts, int n_parts) {
    CenterExtremes all;
#pragma unroll 2
    for (int i = lane_id(); i < n_parts; i += WARP_SIZE) all.include(parts[i]);
    all.include_warp();
    return all;
  }
};

struct RowBounds {
  float margin;  // the nearest centre's computed score is less than this above the lowest one
  float offset;  // under a finite margin, no computed score is below minus this
  float reach;   // the margin holds for centres up to this norm
  bool reaches_all;
};

// What the bounds of all rows have in common. They are worked out at the centres' scale.
template <bool HAS_OFFSET>
struct __align__(16) ErrorBound {
  static constexpr float OFFSET = HAS_OFFSET ? 1.25f : 0;
  float least_norm, largest_norm, center_scale, inverse_scale;
  float summing, relative, reach_factor, margin_factor;

  __device__ static ErrorBound of(CenterExtremes centers, int n_features, float center_scale) {
    const float summing = (n_features + (HAS_OFFSET ? 12 : 8)) * 0x1p-22f;
    // The offset joins in the last step of the sum, with four other addends.
    const float relative = centers.relative_residual + summing + OFFSET * 0x1p-19f;
    const float reach_factor = 1 + 0x1p-7f + 6 * summing, margin_factor = 2.02f + 4 * summing;
    return {centers.least_norm, centers.largest_norm, center_scale, 1 / center_scale, summing,
            relative,           reach_factor,         margin_factor};
  }

  __device__ RowBounds for_row(RowNorms row) const {
    const float norm = row.norm() * center_scale, residual = row.residual() * center_scale;
    // No centre of a larger norm can be the nearest, or score lowest.
    const float reach = min(largest_norm, reach_factor * (2 * norm + least_norm));
    const float error = (residual + relative * norm + summing / 2 * reach) * reach;
    const float float64_error = summing * 0x1p-30f * (norm + reach) * (norm + reach);
    const bool is_bounded = reach < LARGEST_NORM && summing < 0x1p-4f;
    const float margin =
        is_bounded ? (margin_factor * error + float64_error) * inverse_scale : infinity();
    const float offset = margin < infinity() ? OFFSET * row.norm() * reach : 0;
    return {margin, __uint_as_float(__float_as_uint(offset) & OffsetNorm::UPPER), reach,
            reach == largest_norm};
  }
};
