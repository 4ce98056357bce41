// The centres that one lane has not ruled out for one row, in constant space.
#pragma once

#include "screen.cuh"

// Sets bit i if values[i] < limit. One subtraction and one shift per value collect the sign bits,
// in several chains so that the shifts need not wait for each other.
template <int N>
__device__ unsigned bits_below(const float (&values)[N], float limit) {
  constexpr int CHAIN = 8;
  unsigned below = 0;
#pragma unroll
  for (int first = N - CHAIN; first >= 0; first -= CHAIN) {
    unsigned bits = 0;
#pragma unroll
    for (int i = CHAIN - 1; i >= 0; --i) {
      bits = __funnelshift_l(__float_as_uint(values[first + i] - limit), bits, 1);
    }
    below = below * (1 << CHAIN) + bits;
  }
  return below;
}

struct Candidates {
  float margin;
  float lowest = infinity();
  unsigned stripes = 0;
  unsigned long long scores = 0;
  // While all candidates come from one call, its first score and its bits. Otherwise all bits.
  int only_first = 0;
  unsigned only_bits = 0;

  // Takes this lane's scores from number `first` on.
  template <int N>
  __device__ void consider(const float (&values)[N], int first) {
    float least[4] = {values[0], values[1], values[2], values[3]};
#pragma unroll
    for (int i = 4; i < N; ++i) least[i % 4] = min(least[i % 4], values[i]);
    least[0] = min(min(least[0], least[1]), min(least[2], least[3]));
    if (least[0] + margin < lowest) {
      stripes = 0;
      scores = 0;
    }
    lowest = min(lowest, least[0]);

    const unsigned below = bits_below(values, lowest + margin);
    if (below != 0) {
      only_first = first;
      only_bits = stripes == 0 ? below : ~0u;
      stripes |= 1u << unsigned(first) / STRIPE_SCORES % 32;
    }
    scores |= static_cast<unsigned long long>(below) << unsigned(first) % 64;
  }

  // Pools the four quarters of each row, and labels it or lists it at `list_end`.
  __device__ void conclude(int row, bool exists, Labels labels, Doubt*& list_end) const {
    const bool contends = lowest <= across_lanes<QUARTERS>(lowest, Least()) + margin;
    const unsigned contenders = __ballot_sync(WHOLE_WARP, contends);
    const unsigned own_row = 0xfu << QUARTERS * line_id();
    const bool is_alone = (contenders & own_row) == 1u << lane_id();
    const bool wins = is_alone && __popc(only_bits) == 1;
    if (exists && wins) {
      labels.set(row, center_of_score(only_first + 31 - __clz(only_bits), quarter_id()));
    }

    const unsigned winners = __ballot_sync(WHOLE_WARP, wins);
    const bool in_doubt = exists && (winners & own_row) == 0;
    if (const unsigned doubters = __ballot_sync(WHOLE_WARP, in_doubt)) {
      const int place = __popc(doubters & ((1u << lane_id()) - 1));
      if (in_doubt) list_end[place] = {row, contends ? stripes : 0, scores};
      list_end += __popc(doubters);
    }
  }
};
