// A row whose label changed makes two entries: it leaves one cluster's totals and joins another's.
// This file turns a run of entries for one cluster into one set of addends.
#pragma once

#include "accumulate/guards.cuh"
#include "assign/labels.cuh"

template <typename Element>
struct Moves {
  Rows<Element> rows;
  const double* weights;  // null when every row weighs 1
  Labels labels, previous;
};

// An entry is 2 * row + 1 for leaving and 2 * row for joining.
__device__ inline unsigned make_entry(unsigned row, bool leaves) { return 2 * row + leaves; }

// Turns N adjacent features of a row, and then its weight, into digits on the grid.
template <typename Element, int N>
struct Digitizer {
  using T = RealOf<Element>;
  const double* weights;
  const Grid& grid;
  double scales[N];

  __device__ Digitizer(const Moves<Element>& moves, const Grid& grid, int first_feature)
      : weights(moves.weights), grid(grid) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      scales[i] = __ldg(grid.scales + min(first_feature + i, moves.rows.n_features));
    }
  }

  template <int WORDS>
  __device__ void add(Word (&sums)[N + 1][WORDS], unsigned row, bool leaves,
                      const T* values) const {
    const double sign = leaves ? -1 : 1;
    if (weights == nullptr) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        add_digits(sums[i], widen(values[i]) * scales[i] * sign, grid.digit_base);
      }
      sums[N][0] += leaves ? -Word(grid.digit_base) : Word(grid.digit_base);
    } else {
      const double weight = __ldg(weights + row) * grid.weight_scale * sign;
#pragma unroll
      for (int i = 0; i <= N; ++i) {
        const double value = i < N ? widen(values[i]) * scales[i] : grid.digit_base;
        add_weighted_digits(sums[i], value, weight, grid.digit_base);
        if (IS_BLACKWELL) scheduling_barrier();
      }
    }
  }
};

// Sums entries across a warp, in passes over their features.
//
// Short rows would leave lanes idle, so the warp splits into teams that each take an entry, and
// a tree of shuffles adds the teams up.
template <typename Element, int WORDS>
struct RunAdder {
  static constexpr int PER_LANE = WORDS <= 2 ? 4 : 1;
  static constexpr int PASS_FEATURES = PER_LANE * WARP_SIZE;
  // The weight column follows the last feature.
  static constexpr int STAGING_COLUMNS = PASS_FEATURES + 1;
  // Rows that a team loads before it adds the first.
  static constexpr int IN_FLIGHT = WORDS == 1 ? 4 : 2;
  static constexpr int CACHE_LINE = 128 / sizeof(typename Rows<Element>::Stored);
  using Staging = Word[WORDS * STAGING_COLUMNS];

  const Moves<Element>& moves;
  const Grid& grid;
  Word* staging;  // this warp's own
  int team_size;  // a power of two

  __device__ static int team_size_for(int n_features) {
    int size = 1;
    while (size < WARP_SIZE && size * PER_LANE < n_features) size *= 2;
    return size;
  }

  // More would evict each other, and a row shorter than a cache line would bring in others.
  __device__ static int rows_to_prefetch(int n_features) {
    return n_features < CACHE_LINE ? 0 : max(2, 16 * CACHE_LINE / n_features);
  }

  // Prefetches the start of an entry's row into the L2 cache.
  __device__ void prefetch_rows(unsigned entry, int first_feature, int n_features) const {
    for (int feature = 0; feature < min(n_features, 8 * CACHE_LINE); feature += CACHE_LINE) {
      prefetch(moves.rows.address(entry / 2, first_feature + feature));
    }
  }

  // Calls add(addends, column, width) for each pass over `n_features` features from
  // `first_feature` on, a multiple of 4. The last pass is one column wider, for the weights.
  template <typename Add>
  __device__ void for_each_pass(const unsigned* entries, int n_entries, int first_feature,
                                int n_features, Add add) const {
    for (int column = 0; column < n_features; column += PASS_FEATURES) {
      const int width = min(PASS_FEATURES, n_features - column);
      const Span addends = sum(entries, n_entries, first_feature + column, width);
      add(addends, column, width + (column + width == n_features));
    }
  }

  // Returns the sums of `n_features` features from `first_feature` on, and then of the weights.
  __device__ Span sum(const unsigned* entries, int n_entries, int first_feature,
                      int n_features) const {
    const int member = lane_id() & (team_size - 1), team_shift = __ffs(team_size) - 1;
    // A lane past the end repeats the last features, which spares the loop a branch.
    const int first = first_feature + min(member, (n_features - 1) / PER_LANE) * PER_LANE;
    const Digitizer<Element, PER_LANE> digitizer(moves, grid, first);

    const int teams = WARP_SIZE >> team_shift;
    Word sums[PER_LANE + 1][WORDS] = {};
    for (int start = lane_id() >> team_shift; start < n_entries; start += IN_FLIGHT * teams) {
      typename Rows<Element>::StoredFour loaded[IN_FLIGHT] = {};
#pragma unroll
      for (int load = 0; load < IN_FLIGHT; ++load) {
        if (start + load * teams >= n_entries) break;
        const unsigned row = entries[start + load * teams] / 2;
        if constexpr (PER_LANE == 4) {
          loaded[load] = moves.rows.load_four(row, first);
        } else {
          loaded[load].values[0] = moves.rows.load(row, first);
        }
      }
#pragma unroll
      for (int load = 0; load < IN_FLIGHT; ++load) {
        if (start + load * teams >= n_entries) break;
        const unsigned entry = entries[start + load * teams];
        digitizer.add(sums, entry / 2, entry % 2, moves.rows.read(loaded[load], entry / 2).values);
      }
    }

    // Teams without an entry hold zeros and are left out of the tree.
    const int busy_lanes = min(n_entries, WARP_SIZE) << team_shift;
    for (int gap = team_size; gap < min(busy_lanes, WARP_SIZE); gap *= 2) {
#pragma unroll
      for (int i = 0; i < (PER_LANE + 1) * WORDS; ++i) {
        sums[i / WORDS][i % WORDS] += __shfl_xor_sync(WHOLE_WARP, sums[i / WORDS][i % WORDS], gap);
      }
    }

    const Span addends{staging, STAGING_COLUMNS, nullptr};
    __syncwarp();  // lanes may still be reading the previous addends
#pragma unroll
    for (int i = 0; i <= PER_LANE; ++i) {
      const int column = i < PER_LANE ? member * PER_LANE + i : n_features;
      if (i < PER_LANE ? lane_id() < team_size && column < n_features : lane_id() == 0) {
#pragma unroll
        for (int word = 0; word < WORDS; ++word) addends.at(word, column) = sums[i][word];
      }
    }
    __syncwarp();
    return addends;
  }
};
