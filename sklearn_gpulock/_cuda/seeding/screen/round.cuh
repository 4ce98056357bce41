// What the three launches of a round of screened k-means++ hand to each other: one adopts the best
// of the weighed candidates, one draws the next, and one weighs those.
#pragma once

#include "seeding/sampling.cuh"
#include "seeding/screen/quantized.cuh"

// The lanes that share a float64 distance.
constexpr int TEAM = 8, TEAMS = WARP_SIZE / TEAM;

// The squared distance between two rows, for each lane of a team that measures it.
template <typename Element>
__device__ double distance_by_team(const Rows<Element>& rows, Index row, Index other,
                                   bool is_wanted = true) {
  if constexpr (IS_BYTE<Element>) {
    // Integers give the very same sum, and most cards are slow at float64. With up to 65,536
    // features it fits in 32 bits.
    const auto bytes = rows.template read_as<int>();
    int sum = 0;
    const auto add = [&](int, int x, int y) { sum += (x - y) * (x - y); };
    if (is_wanted) for_each_feature<TEAM, 4>(bytes, row, bytes, {other}, add);
    return across_lanes<TEAM>(unsigned(sum), Sum());
  } else {
    return across_lanes<TEAM>(is_wanted ? part_of_distance<TEAM>(rows, row, rows, other) : 0,
                              Sum());
  }
}

// No launch reads a count that it writes, as its blocks could see either value.
struct Counts {
  int n_weighed;  // the centres whose candidates have been drawn, and will be weighed in time
  int n_picked;
};

struct Round {
  Index* rows;                     // [slot]: the candidates
  QuantizedCandidate* candidates;  // [slot]
  uint2* digits;                   // [step][tile][lane]
  double* potentials;              // [slot][shard]: what is left if that slot becomes a centre
  unsigned short* closer;          // [row]: a bit for each slot that is closer than `closest`
  double* closer_distances;        // [row]: the squared distance, if that is a single slot
  Counts* counts;
  int n_slots;
  int n_shards;
  int n_centers;

  __device__ int n_tiles() const { return (n_slots + TILE_SLOTS - 1) / TILE_SLOTS; }
};
