// Adds the spare copies of a table to the first one, and clears them.
#include "fixed_point.cuh"
#include "progress.cuh"
#include "rows.cuh"
#include "warp.cuh"

constexpr int WARPS = 16;

// A block per 32 cells, whose warps share out the copies.
__global__ void __launch_bounds__(WARPS * WARP_SIZE)
fold_copies(Word* copies, Index n_cells, int n_copies, const Progress* progress) {
  __shared__ Word of_warp[WARPS][WARP_SIZE];
  if (is_frozen(progress)) return;

  const Index cell = Index(blockIdx.x) * WARP_SIZE + lane_id();
  Word sum = 0;
  if (cell < n_cells) {
#pragma unroll 8
    for (int copy = 1 + warp_id(); copy < n_copies; copy += WARPS) sum += copies[copy * n_cells + cell];
    for (int copy = 1 + warp_id(); copy < n_copies; copy += WARPS) copies[copy * n_cells + cell] = 0;
  }
  of_warp[warp_id()][lane_id()] = sum;
  __syncthreads();
  if (warp_id() > 0 || cell >= n_cells) return;
  for (int warp = 1; warp < WARPS; ++warp) sum += of_warp[warp][lane_id()];
  copies[cell] += sum;
}
