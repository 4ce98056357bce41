// Greedy k-means++, as greedy_rows in _algorithms/seeding.py states it, by float64 direct
// differences from every row to every candidate.
#include "seeding/sampling.cuh"

constexpr int MOST_DRAWING_THREADS = 1024;

// Integers give bytes the very same squared distances, and most cards are slow at float64.
template <bool IS_INTEGER>
struct Arithmetic {
  using Value = double;
  using Pair = double2;
  using Sum = double;
  template <typename Element>
  __device__ static double read(const Rows<Element>& rows, typename Rows<Element>::Stored stored,
                                Index row) {
    return widen(rows.read(stored, row));
  }
  __device__ static void add_square(double& sum, double difference) {
    sum += difference * difference;
  }
};

template <>
struct Arithmetic<true> {
  using Value = int;
  using Pair = int2;
  using Sum = long long;
  template <typename Element>
  __device__ static int read(const Rows<Element>&, int stored, Index) {
    return stored;
  }
  __device__ static void add_square(long long& sum, int difference) {
    sum += Sum(difference) * difference;
  }
};

template <typename Element>
using ArithmeticFor = Arithmetic<IS_BYTE<Element>>;

// Slot 0 holds the newest centre, which `closest` does not know of yet. The others hold the
// candidates for the next one.
struct Slots {
  void* values;     // [feature][slot], as the Value of the rows' Arithmetic
  Index* rows;      // [slot]
  int* n_fillings;  // of these and the other buffer's slots together
  int n_centers;

  // The centre that these candidates are for: -1 at first, and n_centers or more at the end.
  __device__ int center() const { return *n_fillings - 1; }
};

// Under the bounds of `resident_weighers`, these have room to work on one feature at a time.
template <typename Element, int ROWS>
constexpr bool IS_SHORT_OF_REGISTERS = ROWS == 4 && !IS_DOUBLE<Element>;

// Adds the squared differences of ROWS rows from every slot, over FOURS fours of features.
template <int FOURS, bool ALL_EXIST, typename Distance, typename Element, int ROWS, int SLOTS>
__device__ void add_fours(Distance (&distances)[ROWS][SLOTS], const Rows<Element>& rows,
                          const Index (&own)[ROWS], int first_feature, const Slots& slots) {
  using Math = ArithmeticFor<Element>;
  typename Rows<Element>::StoredFour x[ROWS][FOURS];
#pragma unroll
  for (int i = 0; i < ROWS * FOURS; ++i) {
    x[i / FOURS][i % FOURS] = rows.load_four(own[i / FOURS], first_feature + 4 * (i % FOURS));
  }
  const auto* pairs =
      static_cast<const typename Math::Pair*>(slots.values) + first_feature * (SLOTS / 2);
#pragma unroll
  for (int f = 0; f < 4 * FOURS; ++f) {
    if (!ALL_EXIST && first_feature + f >= rows.n_features) break;
    if (IS_SHORT_OF_REGISTERS<Element, ROWS> && ALL_EXIST && f > 0) scheduling_barrier();
    typename Math::Value values[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) values[r] = Math::read(rows, x[r][f / 4][f % 4], own[r]);
#pragma unroll
    for (int slot = 0; slot < SLOTS; slot += 2) {
      const auto pair = __ldg(pairs + (f * SLOTS + slot) / 2);
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        Math::add_square(distances[r][slot], values[r] - pair.x);
        Math::add_square(distances[r][slot + 1], values[r] - pair.y);
      }
    }
  }
}

// Adds to `left` this thread's part of the potential that each candidate would leave in a segment.
// It takes ROWS rows at a time, or it would wait on the loads of the slots.
template <int ROWS, typename Element, int SLOTS>
__device__ void weigh_segment(double (&left)[SLOTS], const Rows<Element>& rows, int segment,
                              int next_segment, const Slots& slots, int center,
                              const SamplingWeights& sampling) {
  static_assert(SLOTS % 2 == 0, "slots are read in pairs");
  constexpr int THREADS = SEGMENT_MULTIPLE / ROWS;
  constexpr int FOURS = IS_SHORT_OF_REGISTERS<Element, ROWS> && SLOTS < 8 ? 1 : 8 / ROWS;
  const Index start = segment * sampling.segment_rows;
  const int length = min(sampling.segment_rows, rows.n_rows - start);
  for (int first = threadIdx.x; first < length; first += SEGMENT_MULTIPLE) {
    Index own[ROWS];
    typename ArithmeticFor<Element>::Sum distances[ROWS][SLOTS] = {};
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      own[r] = start + min(first + r * THREADS, length - 1);
    }
    const int following = first - threadIdx.x + SEGMENT_MULTIPLE;
    const Index ahead =
        (following < length ? start + following : next_segment * sampling.segment_rows) +
        threadIdx.x * ROWS;
    if (ahead < rows.n_rows) {  // too few warps are resident to hide the next loads
      prefetch(sampling.closest + ahead);
      rows.prefetch_short(ahead);
    }
    int feature = 0;
    if (rows.is_aligned) {
      for (; feature + 4 * FOURS <= rows.n_features; feature += 4 * FOURS) {
        add_fours<FOURS, true>(distances, rows, own, feature, slots);
      }
    }
    for (; feature < rows.n_features; feature += 4) {
      add_fours<1, false>(distances, rows, own, feature, slots);
    }
    double* known_of_row = sampling.closest + start + first;
    double known[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const bool is_known = center > 0 && first + r * THREADS < length;
      known[r] = is_known ? known_of_row[r * THREADS] : sampling.cap;
    }
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      if (first + r * THREADS >= length) break;
      const double closest = min(known[r], double(distances[r][0]));
      const double weight = sampling.weight(start + first + r * THREADS);
      if (center == 0 || closest < known[r]) known_of_row[r * THREADS] = closest;
#pragma unroll
      for (int slot = 1; slot < SLOTS; ++slot) {
        left[slot] += weight * min(closest, double(distances[r][slot]));
      }
    }
  }
}

// Left to itself, the compiler takes a few registers too many for these blocks to be resident.
template <typename Element, int SLOTS, int ROWS>
__device__ constexpr int resident_weighers() {
  if (!IS_HOPPER || IS_DOUBLE<Element> || SLOTS > 10) return 0;
  return SLOTS == 8 ? 6 : 2 * ROWS;
}

// One pass over the rows serves the newest centre and all candidates. A block per segment at a
// time.
template <typename Element, int SLOTS, int ROWS>
__device__ void weigh_candidates(
    Block<SEGMENT_MULTIPLE / ROWS, resident_weighers<Element, SLOTS, ROWS>()> block,
    Rows<Element> rows, Slots slots, SamplingWeights sampling) {
  constexpr int WARPS = SEGMENT_MULTIPLE / ROWS / WARP_SIZE;
  __shared__ double of_warp[SLOTS][WARPS];
  const int center = slots.center();
  if (center < 0 || center >= slots.n_centers) return;
  for (int segment = block.x; segment < sampling.n_segments; segment += block.grid.x) {
    double left[SLOTS] = {};
    weigh_segment<ROWS>(left, rows, segment, segment + block.grid.x, slots, center, sampling);
    // As `across_block` does, with one pair of barriers for all slots.
#pragma unroll
    for (int slot = 1; slot < SLOTS; ++slot) left[slot] = across_lanes(left[slot], Sum());
    __syncthreads();  // the previous segment's sums may still be read
#pragma unroll
    for (int slot = 1; slot < SLOTS; ++slot) {
      if (lane_id() == 0) of_warp[slot][warp_id()] = left[slot];
    }
    __syncthreads();
    if (const int slot = threadIdx.x + 1; slot < SLOTS) {
      double total = of_warp[slot][0];
      for (int warp = 1; warp < WARPS; ++warp) total += of_warp[slot][warp];
      sampling.of_segment[slot * sampling.n_segments + segment] = total;
    }
  }
}

template <typename Element>
__device__ void fill_slot(const Rows<Element>& rows, Index row, const Slots& slots, unsigned slot,
                          int n_slots) {
  using Math = ArithmeticFor<Element>;
  auto* values = static_cast<typename Math::Value*>(slots.values);
  for (int feature = threadIdx.x; feature < rows.n_features; feature += blockDim.x) {
    values[Index(feature) * n_slots + slot] = Math::read(rows, rows.load(row, feature), row);
  }
  if (threadIdx.x == 0) slots.rows[slot] = row;
}

// Picks the best of the weighed candidates, and fills the next slots: a block per slot. Before
// centre 0 every slot gets `first_row`, which then wins a round like any other centre.
template <typename Element>
__device__ void draw_candidates(Block<MOST_DRAWING_THREADS> block, Rows<Element> rows,
                                Slots weighed, Slots next, int n_slots, SamplingWeights sampling,
                                const double* draws, double tie, Index first_row, Index* picked) {
  constexpr int BYTES = sizeof(typename Rows<Element>::Stored);
  constexpr int UNROLL = BYTES == 4 ? 4 : BYTES == 1 ? 1 : 2;  // what a thread has registers for
  const int n_candidates = block.grid.x - 1, center = weighed.center();
  if (threadIdx.x == 0 && block.x == 0) *next.n_fillings = center + 2;
  if (center >= weighed.n_centers) return;
  if (center < 0) return fill_slot(rows, first_row, next, block.x, n_slots);
  const Best best = best_candidate(sampling.of_segment + sampling.n_segments, n_candidates,
                                   sampling.n_segments, tie);
  const int winner = best.slot + 1;

  const Index newest = weighed.rows[winner];
  Index row = newest;
  if (block.x > 0) {
    double target = draws[Index(center) * n_candidates + block.x - 1] * best.potential;
    const Index segment = first_reaching(0, sampling.n_segments, target, [&](Index segment) {
      return sampling.of_segment[winner * sampling.n_segments + segment];
    });
    const Index end = min((segment + 1) * sampling.segment_rows, rows.n_rows);
    row = first_reaching(segment * sampling.segment_rows, end, target, [&](Index row) {
      return sampling.weight(row) *
             min(sampling.closest[row], exact_distance<UNROLL>(rows, row, rows, newest));
    });
  }
  fill_slot(rows, row, next, block.x, n_slots);
  if (threadIdx.x == 0 && block.x == 0) picked[center] = row;
}
