// The centres that one lane has not ruled out for one row, in constant space.
#pragma once

#include "screen.cuh"

// Sets bit i if values[i] < limit. It is all FMAs, which run at twice the rate of comparisons and
// shifts: one saturates to 0 or 1, and one doubles that into the last bits of a float.
template <int N>
__device__ unsigned bits_below(const float (&values)[N], float limit) {
  // A limit kept away from 0 differs from any other float by at least 1 / STEEP.
  constexpr float LEAST_LIMIT = 0x1p-30f, STEEP = 0x1p56f;
  const float steep_limit = (fabsf(limit) < LEAST_LIMIT ? LEAST_LIMIT : limit) * STEEP;
  unsigned halves[2] = {};
#pragma unroll
  for (int half = 0; half < N / 16; ++half) {
    float bits = 0x1p7f;  // ends as 2^23, whose last place is 1
#pragma unroll
    for (int i = 15; i >= 0; --i) {
      bits = fmaf(bits, 2, fma_within_unit(values[16 * half + i], -STEEP, steep_limit));
    }
    halves[half] = __float_as_uint(bits);
  }
  return __byte_perm(halves[0], halves[1], 0x5410);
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
    float least[2] = {values[0], values[1]};
#pragma unroll
    for (int i = 2; i < N; ++i) least[i % 2] = min(least[i % 2], values[i]);
    least[0] = min(least[0], least[1]);
    if (least[0] + margin < lowest) {
      stripes = 0;
      scores = 0;
    }
    lowest = min(lowest, least[0]);

#ifdef SHIFTS
    const float limit = lowest + margin;
    unsigned below = 0;
#pragma unroll
    for (int i = N - 1; i >= 0; --i) {
      below = __funnelshift_l(__float_as_uint(values[i] - limit), below, 1);
    }
#else
    const unsigned below = bits_below(values, lowest + margin);
#endif
    if (below != 0) {
      only_first = first;
      only_bits = stripes == 0 ? below : ~0u;
      stripes |= 1u << unsigned(first) / STRIPE_SCORES % 32;
    }
    scores |= static_cast<unsigned long long>(below) << unsigned(first) % 64;
  }

  // Pools the four quarters of each row, and labels it or lists it at `list_end`.
  __device__ void conclude(int row, bool exists, int* labels, Doubt*& list_end) const {
    const bool contends = lowest <= across_lanes<QUARTERS>(lowest, Least()) + margin;
    const unsigned contenders = __ballot_sync(WHOLE_WARP, contends);
    const unsigned own_row = 0xfu << QUARTERS * line_id();
    const bool is_alone = (contenders & own_row) == 1u << lane_id();
    const bool wins = is_alone && __popc(only_bits) == 1;
    if (exists && wins) labels[row] = center_of_score(only_first + 31 - __clz(only_bits), quarter_id());

    const unsigned winners = __ballot_sync(WHOLE_WARP, wins);
    const bool in_doubt = exists && (winners & own_row) == 0;
    if (const unsigned doubters = __ballot_sync(WHOLE_WARP, in_doubt)) {
      const int place = __popc(doubters & ((1u << lane_id()) - 1));
      if (in_doubt) list_end[place] = {row, contends ? stripes : 0, scores};
      list_end += __popc(doubters);
    }
  }
};
