// A block's tile of squared distances, as two squared norms and a split product.
#pragma once

#include "distances/split/product.cuh"

constexpr int WARPS = 4, THREADS = WARPS * WARP_SIZE;

// A block takes TILE rows by TILE centres, DEPTH steps at a time, through two buffers.
constexpr int GROUPS = 2 * WARPS, TILE = TILE_POINTS;
static_assert(TILE == GROUPS * FRAGMENT_LINES);
constexpr int DEPTH = 2;
using Operand = SharedSplit<TILE, DEPTH>;

__device__ inline void start_operand(uint4* shared, const SplitPoints& points, int tile,
                                     int first_step) {
  static_assert(DEPTH * SPLIT_SIZE == THREADS, "the block copies one group's steps at a time");
  const unsigned step = threadIdx.x / SPLIT_SIZE, unit = threadIdx.x % SPLIT_SIZE;
  const unsigned stride = points.n_steps * points.fragment_size;
  const unsigned offset = (first_step + step) * points.fragment_size + unit;
  const uint4* source = points.fragment(Index(tile) * GROUPS, 0) + offset;
  const bool exists = offset < stride && unit < points.fragment_size;
#pragma unroll
  for (int group = 0; group < GROUPS; ++group, source += stride) {
    start_copy(shared + Operand::at(group, step, unit), source, exists);
  }
}

// A lane has every eighth of 32 rows, and a pair in every eight centres.
template <Multiplier BY, bool ADDS_ROW_NORMS = true>
struct SplitTile {
  static constexpr int ROWS = 4, PAIRS = TILE / 8;
  int row_tile, center_tile, first_row, first_center;
  float sums[2][PAIRS][4];

  __device__ SplitTile(const SplitPoints& rows, const SplitPoints& centers, int n_centers,
                       int number) {
    const int tiles_across = (n_centers + TILE - 1) / TILE;
    row_tile = number / tiles_across;
    center_tile = number % tiles_across;
    const auto buffer = [](int step) {
      return reinterpret_cast<uint4*>(dynamic_shared_memory()) +
             step / DEPTH % 2 * 2 * Operand::SIZE;
    };
    const auto fetch = [&](int step) {
      start_operand(buffer(step), rows, row_tile, step);
      start_operand(buffer(step) + Operand::SIZE, centers, center_tile, step);
    };
    fetch(0);

    first_row = row_tile * TILE + warp_id() * 2 * FRAGMENT_LINES + line_id();
    first_center = center_tile * TILE + 2 * quarter_id();
#pragma unroll
    for (int j = 0; j < TILE / 8; ++j) {
      const float2 norms =
          __ldg(reinterpret_cast<const float2*>(centers.squared_norms + first_center + 8 * j));
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        const float row_norm = ADDS_ROW_NORMS ? __ldg(rows.squared_norms + first_row + 8 * r) : 0;
        sums[r / 2][j][r % 2 * 2] = row_norm + norms.x;
        sums[r / 2][j][r % 2 * 2 + 1] = row_norm + norms.y;
      }
    }

    for (int step = 0; step < rows.n_steps; step += DEPTH) {
      await_fragments<BY>();
      if (step + DEPTH < rows.n_steps) fetch(step + DEPTH);
      Split own[2][DEPTH];
#pragma unroll
      for (int i = 0; i < 2 * DEPTH; ++i) {
        const uint4* part =
            buffer(step) + Operand::at(2 * warp_id() + i / DEPTH, i % DEPTH, lane_id());
        own[i / DEPTH][i % DEPTH] = {load_matrices<false>(part),
                                     load_matrices<false>(part + Operand::LOW)};
      }
      add_product<BY, false>(sums, own, buffer(step) + Operand::SIZE);
    }
  }

  __device__ int row(int r) const { return first_row + 8 * r; }
  __device__ int center(int j) const { return first_center + 8 * j; }
  __device__ float2 pair(int r, int j) const {
    return {sums[r / 2][j][r % 2 * 2], sums[r / 2][j][r % 2 * 2 + 1]};
  }
};
