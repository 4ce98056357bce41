// Two ways for a lane to look at N scores. Each has least() and below(limit), which sets bit i if
// score i is below the limit, and no other bit if that score alone is. While at most one is below,
// excess(limit) tells by how much the next exceeds the limit.
#pragma once

#include "runtime/ptx.cuh"

// Calls visit(r, scores, first) for each N of the scores that a lane has for its r-th row.
template <int N, int FRAGMENTS, int COLUMNS, typename Visit>
__device__ void for_each_run(const float (&sums)[FRAGMENTS][COLUMNS][4], int tile, Visit visit) {
  static_assert(2 * COLUMNS % N == 0);
#pragma unroll
  for (int first = 0; first < 2 * COLUMNS; first += N) {
#pragma unroll
    for (int r = 0; r < 2 * FRAGMENTS; ++r) {
      // So many sums leave registers for one run at a time.
      if (FRAGMENTS > 1 && COLUMNS > 8) scheduling_barrier();
      float scores[N];
#pragma unroll
      for (int i = 0; i < N; ++i) scores[i] = sums[r / 2][(first + i) / 2][r % 2 * 2 + i % 2];
      visit(r, scores, tile * 2 * COLUMNS + first);
    }
  }
}

// Scores that are never negative also compare as integers, which Hopper does three at a time.
template <bool HAS_OFFSET>
__device__ float lower(float a, float b) {
  return HAS_OFFSET ? __int_as_float(min(__float_as_int(a), __float_as_int(b))) : min(a, b);
}

// Sets bit GAP * i if values[i] < limit. One subtraction and one shift per value collect the sign
// bits, in several chains so that the shifts need not wait for each other.
template <int GAP, int N>
__device__ unsigned bits_below(const float (&values)[N], float limit) {
  constexpr int CHAIN = 8;
  unsigned chains[(N + CHAIN - 1) / CHAIN] = {}, below = 0, signs = 0;
#pragma unroll
  for (int i = N - 1; i >= 0; --i) {
    unsigned& bits = chains[i / CHAIN];
    bits = __funnelshift_l(__float_as_uint(values[i] - limit), bits, i % CHAIN == 0 ? 1 : GAP);
    if (i % CHAIN == 0) below += bits << GAP * i;
    signs |= 1u << GAP * i;
  }
  static_assert(GAP == 1 || N <= CHAIN, "the bits between the signs would spill into other chains");
  return GAP == 1 ? below : below & signs;
}

// Shares its subtractions with bits_below. As unsigned integers, negative differences come last.
template <int N>
__device__ unsigned least_excess(const float (&values)[N], float limit, unsigned least = ~0u) {
#pragma unroll
  for (const float value : values) least = min(least, __float_as_uint(value - limit));
  return least;
}

// Compares every score.
template <int N, bool HAS_OFFSET>
struct ScoreList {
  const float (&scores)[N];

  __device__ float least() const {
    float least[2] = {scores[0], scores[1]};
#pragma unroll
    for (int i = 2; i < N; ++i) least[i % 2] = lower<HAS_OFFSET>(least[i % 2], scores[i]);
    return lower<HAS_OFFSET>(least[0], least[1]);
  }

  __device__ unsigned below(float limit) const { return bits_below<1>(scores, limit); }

  __device__ float excess(float limit) const {
    return __uint_as_float(least_excess(scores, limit));
  }
};

// Keeps only the least of each line and column of a grid. That takes a third fewer instructions,
// but several scores below the limit set the bits where their lines and columns cross as well.
template <int N, bool HAS_OFFSET>
struct ScoreGrid {
  static constexpr int COLUMNS = 5, LINES = (N + COLUMNS - 1) / COLUMNS;
  float of_line[LINES], of_column[COLUMNS];

  __device__ ScoreGrid(const float (&scores)[N]) {
    static_assert(N == 32, "the crossings past the last score must fall off the word");
#pragma unroll
    for (int i = 0; i < N; ++i) {
      float &line = of_line[i / COLUMNS], &column = of_column[i % COLUMNS];
      line = i % COLUMNS == 0 ? scores[i] : lower<HAS_OFFSET>(line, scores[i]);
      column = i < COLUMNS ? scores[i] : lower<HAS_OFFSET>(column, scores[i]);
    }
  }

  __device__ float least() const { return ScoreList<COLUMNS, HAS_OFFSET>{of_column}.least(); }

  __device__ unsigned below(float limit) const {
    return bits_below<COLUMNS>(of_line, limit) * bits_below<1>(of_column, limit);
  }

  // The second-lowest score is the least of its line or of its column.
  __device__ float excess(float limit) const {
    return __uint_as_float(least_excess(of_line, limit, least_excess(of_column, limit)));
  }
};
