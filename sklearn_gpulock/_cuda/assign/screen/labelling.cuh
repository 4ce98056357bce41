// The Outcome of a screen that labels. A row with one candidate left gets it for a label, and the
// others are listed for recheck.cu.
//
// Each warp has a Reader, which begins and ends each round and reads the scores of each tile.
#pragma once

#include "assign/pruning/bounds.cuh"
#include "assign/screen/candidates.cuh"
#include "assign/screen/scores.cuh"
#include "assign/screen/warp_rows.cuh"

template <typename Masks, bool KEEPS_BOUNDS>
struct Labelling {
  Labels labels;
  RecheckLists<Masks> lists;
  DistanceBounds* bounds;  // [row], if KEEPS_BOUNDS
  int bounds_from_below;   // whether the distance to the lowest-scoring centre is bounded so too

  __device__ static CenterExtremes extremes(const float4* parts, int n_parts) {
    return CenterExtremes::of_all(parts, n_parts);
  }

  template <typename Group, bool HAS_OFFSET>
  struct Reader {
    const Labelling& outcome;
    int list, n_rows;
    int n_listed = 0;
    bool rechecks_are_rare = false;
    Candidates<Masks, KEEPS_BOUNDS> candidates[Group::LANE_ROWS] = {};

    __device__ void begin(const Group&, RowBounds bounds, int round) {
#pragma unroll
      for (int r = 0; r < Group::LANE_ROWS; ++r) candidates[r] = {Group::of_row(bounds.margin, r)};
      // Where rechecks are common, a grid's further candidates cost them more than it saves.
      rechecks_are_rare = n_listed < round * (Group::ROWS / 8);
    }

    template <int FRAGMENTS, int COLUMNS>
    __device__ void read(const Group&, const float (&sums)[FRAGMENTS][COLUMNS][4], int tile) {
      if constexpr (HAS_OFFSET && 8 * COLUMNS >= STRIPE_CENTERS) {
        if (rechecks_are_rare) return offer<ScoreGrid>(sums, tile);
      }
      offer<ScoreList>(sums, tile);
    }

    template <template <int, bool> class Scores, int FRAGMENTS, int COLUMNS>
    __device__ void offer(const float (&sums)[FRAGMENTS][COLUMNS][4], int tile) {
      constexpr int AT_ONCE = 2 * COLUMNS < STRIPE_SCORES ? 2 * COLUMNS : STRIPE_SCORES;
      for_each_run<AT_ONCE>(sums, tile, [&](int r, const auto& scores, int first) {
        candidates[r].consider(Scores<AT_ONCE, HAS_OFFSET>{scores}, first);
      });
    }

    __device__ void end(const Group& group, RowBounds bounds, int n_features) {
      float2 own_lowest = {};
#pragma unroll
      for (int r = 0; r < Group::LANE_ROWS; ++r) {
        const float2 lowest = candidates[r].conclude(group.row(r), group.position(r) < n_rows,
                                                     outcome.labels, outcome.lists, list, n_listed);
        if (r == group.own_number()) own_lowest = lowest;
      }
      if (!KEEPS_BOUNDS || !group.writes(n_rows)) return;
      const auto to_distance = ScoreToDistance::of(group.own.norms, bounds, n_features);
      outcome.bounds[group.own_row()] = {
          to_distance.bound(own_lowest.x, outcome.bounds_from_below ? -1 : 1),
          to_distance.below_all(own_lowest.y)};
    }

    __device__ void finish() const {
      if (lane_id() == 0) outcome.lists.lengths[list] = n_listed;
    }
  };
};
