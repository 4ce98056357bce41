// Three ways to walk through the rows of a batch, a team of lanes at each row's distances.
//
// for_each_row(block, visit) calls visit(row, exists, share) in whole warps. A lane's share of a
// row has for_each(visit), store(table, row, value_of), `team_size` and a type Total to sum it in.
// RESIDENT is the launch bound that leaves registers for a measure of the distances.
#pragma once

#include "distances/tile.cuh"

// Distances that all_distances has stored.
template <typename R>
struct StoredBatch {
  using Real = R;
  static constexpr int RESIDENT = IS_HOPPER ? 0 : 4;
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
  __device__ void for_each_row(BlockPlace block, Visit visit) const {
    const int teams = THREADS / team_size;
    for (int first = block.x * teams; first < n_rows; first += block.grid.x * teams) {
      const int row = first + threadIdx.x / team_size;
      const Real* line = distances + Index(min(row, n_rows - 1)) * n_clusters;
      visit(row, row < n_rows, Share{line, n_clusters, team_size});
    }
  }
};

// A lane's EACH distances, which never leave the registers. A centre past the last is infinitely
// far, which changes no measure and spares each use a test.
template <typename Real, int ACROSS>
struct HeldShare {
  using Total = Real;
  static constexpr int team_size = ACROSS;
  Each<Real> distances;
  int first, length;

  template <typename Visit>
  __device__ void for_each(Visit visit) const {
#pragma unroll
    for (int i = 0; i < EACH; ++i) visit(held(i));
  }

  __device__ Real held(int i) const {
    return first + i < length ? distances.values[i] : infinity();
  }

  template <typename T, typename ValueOf>
  __device__ void store(T* table, Index row, ValueOf value_of) const {
    Each<T> results;
#pragma unroll
    for (int i = 0; i < EACH; ++i) results.values[i] = value_of(held(i));
    results.store(table + row * length, first, length);
  }
};

// Distances to as few centres as one tile holds.
template <typename Element, typename R, typename TileTotal, int ACROSS>
struct DirectBatch {
  using Real = R;
  using Share = HeldShare<Real, ACROSS>;
  static constexpr int RESIDENT = IS_HOPPER ? 0 : 2;
  Rows<Element> rows;
  Points<Element> centers;

  template <typename Visit>
  __device__ void for_each_row(BlockPlace block, Visit visit) const {
    using Tile = DistanceTile<Element, Real, TileTotal, ACROSS>;
    for (Index number = block.x; number * Tile::ROWS < rows.n_rows; number += block.grid.x) {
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

// The same for up to FEATURES features, so few that a lane keeps its centres in registers. A warp
// passes 32 rows at a time through shared memory, and waits for no other.
template <typename Element, typename R, int FEATURES, int ACROSS>
struct NarrowBatch {
  using Real = R;
  using Share = HeldShare<Real, ACROSS>;
  static constexpr int FOURS = (FEATURES + 3) / 4;
  static constexpr bool IS_SMALL = FOURS == 1 && sizeof(R) == sizeof(float);
  static constexpr int RESIDENT = IS_BLACKWELL ? 1 : 2 + (IS_HOPPER && IS_SMALL);
  Rows<Element> rows;
  Points<Element> centers;

  template <typename Lines>
  __device__ static Each<Real> four_of(const Lines& lines, Index line, int four) {
    const auto values =
        lines.template with_features<FEATURES>().four_at(min(line, lines.n_rows - 1), 4 * four);
    return {as<Real>(values[0]), as<Real>(values[1]), as<Real>(values[2]), as<Real>(values[3])};
  }

  template <typename Visit>
  __device__ void for_each_row(BlockPlace block, Visit visit) const {
    __shared__ Each<Real> staged[FOURS][THREADS];
    const int first_center = lane_id() % ACROSS * EACH, first_thread = warp_id() * WARP_SIZE;
    // The centres pass through it first, as loading them all at once would take more registers.
    static_assert(ACROSS * EACH <= THREADS);
    if (threadIdx.x < ACROSS * EACH) {
#pragma unroll
      for (int four = 0; four < FOURS; ++four) {
        staged[four][threadIdx.x] = four_of(centers, threadIdx.x, four);
      }
    }
    __syncthreads();
    Each<Real> own[EACH][FOURS];
#pragma unroll
    for (int i = 0; i < EACH * FOURS; ++i) {
      own[i / FOURS][i % FOURS] = staged[i % FOURS][first_center + i / FOURS];
    }
    __syncthreads();  // before rows take their place

    const int n_rows = rows.n_rows, stride = block.grid.x * THREADS;
    for (int first = block.x * THREADS + first_thread; first < n_rows; first += stride) {
      __syncwarp();  // the previous rows are still being read
#pragma unroll
      for (int four = 0; four < FOURS; ++four) {
        staged[four][threadIdx.x] = four_of(rows, first + lane_id(), four);
      }
      if (first + lane_id() < n_rows - stride) {
        rows.prefetch_short(Index(first + lane_id()) + stride);
      }
      __syncwarp();
#pragma unroll 2
      for (int step = 0; step < ACROSS; ++step) {
        const int place = (step * WARP_SIZE + lane_id()) / ACROSS, row = first + place;
        Real sums[EACH] = {};
#pragma unroll
        for (int four = 0; four < FOURS; ++four) {
          const Each<Real> x = staged[four][first_thread + place];
#pragma unroll
          for (int i = 0; i < EACH * min(4, FEATURES); ++i) {
            const Real difference = x.values[i / EACH] - own[i % EACH][four].values[i / EACH];
            sums[i % EACH] += difference * difference;
          }
        }
        visit(row, row < n_rows,
              Share{roots_of<Real>(sums, rows, row, centers, first_center), first_center,
                    int(centers.n_rows)});
      }
    }
  }
};
