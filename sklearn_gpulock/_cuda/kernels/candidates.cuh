// The centres that one lane has not ruled out for one row, in constant space.
#pragma once

#include "screen.cuh"

// Scores that are never negative also compare as integers, which Hopper does three at a time.
template <bool LIFTED>
__device__ float lower(float a, float b) {
  return LIFTED ? __int_as_float(min(__float_as_int(a), __float_as_int(b))) : min(a, b);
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

// Two ways to look at N scores. below(limit) sets bit i at least if score i is below the limit, and
// no other bit if that score alone is.

template <int N, bool LIFTED>
struct ScoreList {
  const float (&scores)[N];

  __device__ float least() const {
    float least[2] = {scores[0], scores[1]};
#pragma unroll
    for (int i = 2; i < N; ++i) least[i % 2] = lower<LIFTED>(least[i % 2], scores[i]);
    return lower<LIFTED>(least[0], least[1]);
  }

  __device__ unsigned below(float limit) const { return bits_below<1>(scores, limit); }
};

// Keeps only the least of each line and column of a grid. That takes a third fewer instructions,
// but several scores below the limit set the bits where their lines and columns cross as well.
template <int N, bool LIFTED>
struct ScoreGrid {
  static constexpr int COLUMNS = 5, LINES = (N + COLUMNS - 1) / COLUMNS;
  float of_line[LINES], of_column[COLUMNS];

  __device__ ScoreGrid(const float (&scores)[N]) {
    static_assert(N == 32, "the crossings past the last score must fall off the word");
#pragma unroll
    for (int i = 0; i < N; ++i) {
      float &line = of_line[i / COLUMNS], &column = of_column[i % COLUMNS];
      line = i % COLUMNS == 0 ? scores[i] : lower<LIFTED>(line, scores[i]);
      column = i < COLUMNS ? scores[i] : lower<LIFTED>(column, scores[i]);
    }
  }

  __device__ float least() const { return ScoreList<COLUMNS, LIFTED>{of_column}.least(); }

  __device__ unsigned below(float limit) const {
    return bits_below<COLUMNS>(of_line, limit) * bits_below<1>(of_column, limit);
  }
};

struct Candidates {
  float margin;
  float lowest = infinity();
  unsigned stripes = 0;
  unsigned long long scores = 0;
  // While all candidates come from one call, its first score and its bits. Otherwise all bits.
  int only_first = 0;
  unsigned only_bits = 0;

  // Takes this lane's scores from number `first` on.
  template <typename Scores>
  __device__ void consider(const Scores& offered, int first) {
    const float least = offered.least();
    if (least + margin < lowest) {
      stripes = 0;
      scores = 0;
    }
    lowest = min(lowest, least);

    const unsigned below = offered.below(lowest + margin);
    if (below != 0) {
      only_first = first;
      only_bits = stripes == 0 ? below : ~0u;
      stripes |= 1u << unsigned(first) / STRIPE_SCORES % 32;
    }
    scores |= static_cast<unsigned long long>(below) << unsigned(first) % 64;
  }

  // Pools the four quarters of each row and labels it. If that label is in doubt, the row joins
  // the `length` rows of a list, and the recheck writes another.
  template <typename Lists>
  __device__ void conclude(int row, bool exists, Labels labels, const Lists& lists, int list,
                           int& length) const {
    const bool contends = lowest <= across_lanes<QUARTERS>(lowest, Least()) + margin;
    if (exists && contends) {
      labels.set(row, center_of_score(only_first + 31 - __clz(only_bits), quarter_id()));
    }
    // Each row has a contender, so as many of them as rows is one each.
    const unsigned contenders = __ballot_sync(WHOLE_WARP, contends);
    const bool is_single = __popc(only_bits) == 1, one_each = __popc(contenders) == 8;
    if (__all_sync(WHOLE_WARP, one_each && (is_single || !contends))) return;

    const unsigned own_row = 0xfu << QUARTERS * line_id();
    const bool wins = (contenders & own_row) == 1u << lane_id() && is_single;
    const bool in_doubt = (__ballot_sync(WHOLE_WARP, wins) & own_row) == 0 && exists;
    const unsigned doubters = __ballot_sync(WHOLE_WARP, in_doubt);
    const int position = length + __popc(doubters & ((1u << lane_id()) - 1)) / QUARTERS;
    if (in_doubt)
      lists.entry(list, position)->set(quarter_id(), {row, contends ? stripes : 0, scores});
    length += __popc(doubters) / QUARTERS;
  }
};
