// Two ways to walk through the rows of a batch, a team of lanes at each row's distances.
//
// for_each_row(visit) calls visit(row, exists, share) in whole warps. A lane's share of a row has
// for_each(visit), store(table, row, value_of), the `team_size` and the type Total in which to sum
// it.
#pragma once

#include "distance_tile.cuh"

// Distances that all_distances has stored.
template <typename R>
struct StoredBatch {
  using Real = R;
  const Real* distances;  // [row][cluster]
  int n_rows;
  int n_clusters;
  int team_size;

  struct Share {
    using Total = double;
    const Real* line;
    int length, team_size;

    template <typename Visit>
    __device__ void for_each(Visit visit) const {
#pragma unroll 4
      for (int i = lane_id() & (team_size - 1); i < length; i += team_size) visit(__ldg(line + i));
    }

    template <typename T, typename ValueOf>
    __device__ void store(T* table, Index row, ValueOf value_of) const {
#pragma unroll 4
      for (int i = lane_id() & (team_size - 1); i < length; i += team_size) {
        table[row * length + i] = value_of(__ldg(line + i));
      }
    }
  };

  template <typename Visit>
  __device__ void for_each_row(Visit visit) const {
    const int teams = THREADS / team_size;
    for (int first = blockIdx.x * teams; first < n_rows; first += gridDim.x * teams) {
      const int row = first + threadIdx.x / team_size;
      const Real* line = distances + Index(min(row, n_rows - 1)) * n_clusters;
      visit(row, row < n_rows, Share{line, n_clusters, team_size});
    }
  }
};

// Distances to as few centres as one tile holds, which never leave the registers.
template <typename T, typename R, typename TileTotal, int ACROSS>
struct DirectBatch {
  using Real = R;
  Rows<T> rows, centers;

  struct Share {
    using Total = Real;
    static constexpr int team_size = ACROSS;
    Each<Real> distances;
    int first, length;

    template <typename Visit>
    __device__ void for_each(Visit visit) const {
#pragma unroll
      for (int i = 0; i < EACH; ++i) {
        if (first + i < length) visit(distances.values[i]);
      }
    }

    template <typename ValueOf>
    __device__ void store(T* table, Index row, ValueOf value_of) const {
      Each<T> results;
#pragma unroll
      for (int i = 0; i < EACH; ++i) results.values[i] = value_of(distances.values[i]);
      results.store(table + row * length, first, length);
    }
  };

  template <typename Visit>
  __device__ void for_each_row(Visit visit) const {
    using Tile = DistanceTile<T, Real, TileTotal, ACROSS>;
    for (Index number = blockIdx.x; number * Tile::ROWS < rows.n_rows; number += gridDim.x) {
      const Tile tile(rows, centers, number, 0);
#pragma unroll
      for (int r = 0; r < EACH; ++r) {
        const Index row = tile.first_row + r;
        visit(row, row < rows.n_rows,
              Share{tile.distances(r), tile.first_center, int(centers.n_rows)});
      }
    }
  }
};
