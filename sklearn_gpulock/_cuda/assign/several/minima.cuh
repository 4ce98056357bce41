// The Outcome of a screen for several nearest centres. Of each run of N scores that a lane holds,
// it keeps the lowest two. A score's place in its run replaces its last bits.
#pragma once

#include "assign/screen/scores.cuh"
#include "assign/screen/warp_rows.cuh"

template <int N>
struct RunMinima {
  static constexpr unsigned PLACE_BITS = N - 1;
  float2* minima;  // [row][run][quarter]
  float* margins;  // [row]
  int n_runs;
  int n_nearest;

  // The margin must hold out to the n-th least norm. Any n norms are as good as an upper bound.
  __device__ CenterExtremes extremes(const float4* parts, int n_parts) const {
    CenterExtremes all = CenterExtremes::of_all(parts, n_parts);
    float enough = 0;
    for (int i = lane_id(); i < n_nearest; i += WARP_SIZE) {
      enough = max(enough, i < n_parts ? parts[i].x : infinity());
    }
    all.least_norm = min(across_lanes(enough, Largest()), all.largest_norm);
    return all;
  }

  template <typename Group, bool HAS_OFFSET>
  struct Reader {
    const RunMinima& outcome;
    int warp, n_rows;

    __device__ void begin(const Group& group, RowBounds bounds, int) const {
      const float far = group.own.norms.norm() + bounds.reach;
      // Twice what the last bits can change in a score.
      const float margin = fmaf(0x1p-15f * far, bounds.reach, bounds.margin);
      if (group.writes(n_rows)) outcome.margins[group.own_row()] = margin;
    }

    template <int FRAGMENTS, int COLUMNS>
    __device__ void read(const Group& group, const float (&sums)[FRAGMENTS][COLUMNS][4],
                         int tile) const {
      for_each_run<N>(sums, tile, [&](int r, const auto& scores, int first) {
        float lowest = infinity(), second = infinity();
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const float score = __uint_as_float(__float_as_uint(scores[i]) & ~PLACE_BITS | i);
          second = min(second, max(lowest, score));
          lowest = min(lowest, score);
        }
        if (group.position(r) >= n_rows) return;
        const Index run = Index(group.row(r)) * outcome.n_runs + first / N;
        outcome.minima[run * QUARTERS + quarter_id()] = make_float2(lowest, second);
      });
    }

    __device__ void end(const Group&, RowBounds, int) const {}
    __device__ void finish() const {}
  };
};
