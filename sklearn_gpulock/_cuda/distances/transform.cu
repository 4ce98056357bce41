// The Euclidean distance from every row to every centre.
#include "distances/batches.cuh"
#include "runtime/progress.cuh"

template <typename Batch>
__device__ void write_distances(Block<THREADS, IS_BLACKWELL ? 1 : 0> block, Batch batch,
                                typename Batch::Real* distances) {
  batch.for_each_row(block, [&](Index row, bool exists, const typename Batch::Share& share) {
    if (exists) share.store(distances, row, [](auto distance) { return distance; });
  });
}

// For any number of centres: a block per tile.
template <typename Element, typename Real, typename Total, int ACROSS>
__device__ void all_distances(Block<THREADS, IS_BLACKWELL ? 2 : 0> block, Rows<Element> rows,
                              Points<Element> centers, Real* distances, const Progress* progress) {
  using Tile = DistanceTile<Element, Real, Total, ACROSS>;
  if (has_stopped(progress)) return;
  const int n_centers = centers.n_rows;
  const int tiles_across = (n_centers + Tile::CENTERS - 1) / Tile::CENTERS;
  const Tile tile(rows, centers, block.x / tiles_across, block.x % tiles_across);
#pragma unroll
  for (int r = 0; r < EACH; ++r) {
    if (tile.first_row + r >= rows.n_rows) return;
    tile.distances(r).store(distances + (tile.first_row + r) * n_centers, tile.first_center,
                            n_centers);
  }
}
