// Picks each row's nearest centres, given cheap keys for groups of centres.
//
// The n-th lowest of the groups' lowest keys bounds the n-th nearest centre. Centres within the
// keys' error of that are measured by the exact distance, and merged into the sorted result.
#include "assign/several/minima.cuh"
#include "distances/sparse.cuh"

constexpr int WARPS = 4;

// `prices` may be null. A price is never negative, so it acts as the square of one more feature.
__device__ inline double with_price(double squared, const double* prices, int center) {
  return prices == nullptr ? squared : __dadd_rn(squared, prices[center]);
}

// Floats in their order, as unsigned integers.
__device__ inline unsigned as_key(float value) {
  const unsigned bits = __float_as_uint(value);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

__device__ inline float from_key(unsigned key) {
  return __uint_as_float(key >> 31 ? key ^ 1u << 31 : ~key);
}

// What the screen kept of the scores of dense rows. A group is a quarter's run.
template <int N>
struct ScreenedKeys {
  RunMinima<N> table;

  __device__ int n_groups() const { return table.n_runs * QUARTERS; }
  __device__ float2 at(Index row, int group) const {
    return table.minima[row * n_groups() + group];
  }
  __device__ unsigned lowest(Index row, int group) const { return as_key(at(row, group).x); }

  __device__ unsigned limit(Index row, unsigned key) const {
    const float limit = __fadd_ru(from_key(key), table.margins[row]);
    return limit < UNREACHABLE / 2 ? as_key(limit) : ~0u;
  }

  // A bit for each member that may be within the limit. A score of 0 may have lost its place.
  __device__ unsigned within(Index row, int group, unsigned limit) const {
    const float2 minima = at(row, group);
    if (as_key(minima.x) > limit) return 0;
    const bool is_alone = as_key(minima.y) > limit && minima.x != 0;
    return is_alone ? 1u << (__float_as_uint(minima.x) & table.PLACE_BITS) : ~0u >> (32 - N);
  }

  __device__ int center(int group, int member) const {
    return center_of_score(group / QUARTERS * N + member, group % QUARTERS);
  }
};

// The distances of sparse rows. A key is the first half of a square, and a group is one centre.
struct StoredKeys {
  const double* distances;  // [row][centre]
  const double* prices;
  int n_centers;
  int error;  // in keys

  __device__ int n_groups() const { return n_centers; }
  __device__ unsigned lowest(Index row, int group) const {
    const double distance = distances[row * n_centers + group];
    return __double2hiint(with_price(distance * distance, prices, group));
  }
  __device__ unsigned limit(Index, unsigned key) const { return key + error; }
  __device__ unsigned within(Index row, int group, unsigned limit) const {
    return lowest(row, group) <= limit;
  }
  __device__ int center(int group, int) const { return group; }
};

// The scores of split products, which tell crowded centres apart. A group is one centre.
struct SplitScores {
  const float* scores;  // [row][stride]
  const float *row_squares, *center_squares;
  int stride, n_centers, n_features;

  // From above for a `side` of 1, and from below for -1. NaN if a point does not fit in fp16.
  __device__ float bound(Index row, int center, float side) const {
    const float x = square_root(__ldg(row_squares + row)),
                c = square_root(__ldg(center_squares + center));
    const float relative = (48 + n_features / 64) * 0x1p-22f, d = n_features;
    const float error = relative * (2 * x + c) * c + 0x1p-23f * square_root(d) * (x + c) +
                        0x1p-45f * d * (x * x + 1);
    return fmaf(side, error, __ldg(scores + row * stride + center));
  }

  __device__ int n_groups() const { return n_centers; }
  __device__ unsigned lowest(Index row, int group) const { return as_key(bound(row, group, 1)); }
  __device__ unsigned limit(Index, unsigned key) const { return key; }
  __device__ unsigned within(Index row, int group, unsigned limit) const {
    return !(bound(row, group, -1) > from_key(limit));
  }
  __device__ int center(int group, int) const { return group; }
};

template <typename Keys>
__device__ unsigned nth_lowest(const Keys& keys, Index row, int n) {
  if (n == 1) {
    unsigned least = ~0u;
#pragma unroll 8
    for (int group = lane_id(); group < keys.n_groups(); group += WARP_SIZE) {
      least = min(least, keys.lowest(row, group));
    }
    return across_lanes(least, Least());
  }
  constexpr int HELD = 8;
  unsigned held[HELD], key = 0;
#pragma unroll
  for (int i = 0; i < HELD; ++i) {
    const int group = i * WARP_SIZE + lane_id();
    held[i] = group < keys.n_groups() ? keys.lowest(row, group) : ~0u;
  }
  for (unsigned bit = 1u << 31; bit > 0; bit /= 2) {
    int count = 0;
#pragma unroll
    for (const unsigned each : held) count += each < key + bit;
#pragma unroll 8
    for (int group = HELD * WARP_SIZE + lane_id(); group < keys.n_groups(); group += WARP_SIZE) {
      count += keys.lowest(row, group) < key + bit;
    }
    if (across_lanes(count, Sum()) < n) key += bit;
  }
  return key;
}

// One row's nearest centres so far, in order. Only its warp touches them.
struct SortedCenters {
  int* labels;
  double* distances;
  int capacity;
  int length = 0;

  __device__ Nearest at(int place) const { return {distances[place], labels[place]}; }
  __device__ void set(int place, Nearest entry) const {
    if (place >= capacity) return;
    distances[place] = entry.distance;
    labels[place] = entry.center;
  }

  // The first `count` lanes each offer a centre.
  __device__ void merge(Nearest own, int count) {
    const auto offered_before = [&](Nearest entry) {
      int before = 0;
      for (int lane = 0; lane < count; ++lane) before += own.of_lane(lane).precedes(entry);
      return before;
    };
    int place = offered_before(own);
    for (int kept = 0; kept < length; ++kept) place += at(kept).precedes(own);
    // From the end, so that no entry is overwritten before it has moved.
    for (int end = length; end > 0; end -= WARP_SIZE) {
      const int kept = end - 1 - lane_id();
      const Nearest entry = at(max(kept, 0));
      const int moved = kept + offered_before(entry);
      __syncwarp();  // all lanes must have read
      if (kept >= 0) set(moved, entry);
    }
    __syncwarp();  // and moved the entries whose places these take
    if (lane_id() < count) set(place, own);
    __syncwarp();
    length = min(length + count, capacity);
  }
};

// A warp per row, from `first_row` on. One that has no direction gets the first centres.
//
// A row's candidates always come in the same order, and a launch merges those from number
// `first_candidate` up to `end_candidate`. It notes whether the row `is_done`, as most are after
// the first.
template <typename Element, typename Keys>
__device__ void select_nearest(Block<WARPS * WARP_SIZE> block, Rows<Element> rows,
                               typename CentersFor<Element>::Type centers, const double* prices,
                               int n_centers, Keys keys, const bool* is_zero, int n_nearest,
                               int* labels, double* distances, Index first_row, int first_candidate,
                               int end_candidate, bool* is_done) {
  __shared__ int queues[WARPS][2 * WARP_SIZE];
  const Index row = first_row + Index(block.x) * WARPS + warp_id();
  if (row >= rows.n_rows) return;
  SortedCenters nearest{labels + row * n_nearest, distances + row * n_nearest, n_nearest};
  if (is_zero != nullptr && is_zero[row]) {
    const int end = min(n_nearest, end_candidate);
    for (int center = first_candidate + lane_id(); center < end; center += WARP_SIZE) {
      nearest.set(center,
                  {with_price(exact_distance(rows, row, centers, center), prices, center), center});
    }
    return;
  }
  if (first_candidate > 0 && is_done[row]) return;

  const unsigned limit = keys.limit(row, nth_lowest(keys, row, n_nearest));
  int* queue = queues[warp_id()];
  int n_queued = 0, n_taken = 0;
  nearest.length = min(first_candidate, n_nearest);
  const auto measure = [&](int count) {
    __syncwarp();  // the queue must be written
    n_queued -= count;
    const bool is_due = first_candidate <= n_taken && n_taken < end_candidate;
    n_taken += count;
    if (!is_due) return;
    Nearest own;
    if (lane_id() < count) {
      own.center = queue[n_queued + lane_id()];
      own.distance =
          with_price(exact_distance<4>(rows, row, centers, own.center), prices, own.center);
    }
    nearest.merge(own, count);
  };
  for (int first = 0; first < keys.n_groups() && n_taken < end_candidate; first += WARP_SIZE) {
    const int group = first + lane_id();
    unsigned members = group < keys.n_groups() ? keys.within(row, group, limit) : 0;
    for (; __any_sync(WHOLE_WARP, members); members &= members - 1) {
      const int center = members == 0 ? n_centers : keys.center(group, __ffs(members) - 1);
      const unsigned queued = __ballot_sync(WHOLE_WARP, center < n_centers);
      if (center < n_centers) queue[n_queued + __popc(queued & lower_lanes())] = center;
      n_queued += __popc(queued);
      if (n_queued >= WARP_SIZE) measure(WARP_SIZE);
    }
  }
  measure(n_queued);
  if (is_done != nullptr && lane_id() == 0) is_done[row] = n_taken < end_candidate;
}
