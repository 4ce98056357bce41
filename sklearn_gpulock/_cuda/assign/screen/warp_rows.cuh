// Where the screen gets its rows, and the group of FRAGMENTS times 16 that a warp keeps in
// registers.
#pragma once

#include "assign/screen/packing.cuh"
#include "runtime/progress.cuh"

// Aligned rows that are screened only once, and so are packed on the way and never copied.
template <typename Element>
struct UncheckedRows {
  Rows<Element> rows;
  ScalingFor<Element> scaling;
  Progress* bad_input;
};

struct __align__(8) ListedRow {
  int row;
  RowNorms norms;
};

// The rows that an earlier kernel has listed, or without a list all rows.
struct ListedRows {
  PackedRows packed;
  const ListedRow* list;
  const int* length;
};

template <typename Source>
__device__ int count_rows(const Source&, int n_rows) {
  return n_rows;
}

__device__ inline int count_rows(const ListedRows& rows, int n_rows) {
  return rows.list == nullptr ? n_rows : *rows.length;
}

// Which rows a group holds. A lane has 2 * FRAGMENTS of them, which it shares with the other
// quarters of its line. Each quarter works out the bounds of one, its own.
template <int FRAGMENTS, bool LISTED>
struct Group {
  static constexpr bool IS_LISTED = LISTED;
  static constexpr int ROWS = FRAGMENTS * FRAGMENT_LINES, LANE_ROWS = 2 * FRAGMENTS;
  int first;  // among the rows that are screened
  ListedRow own;

  __device__ static int own_number() { return quarter_id() % LANE_ROWS; }
  template <typename Value>
  __device__ static Value of_row(Value own, int r) {
    return __shfl_sync(WHOLE_WARP, own, r, QUARTERS);
  }

  __device__ int position(int r) const { return first + 8 * r + line_id(); }
  __device__ int row(int r) const { return IS_LISTED ? of_row(own.row, r) : position(r); }
  __device__ int own_row() const { return IS_LISTED ? own.row : position(own_number()); }

  // Whether this lane is the one that writes a result for its own row.
  __device__ bool writes(int n_rows) const {
    return quarter_id() < LANE_ROWS && position(own_number()) < n_rows;
  }
};

template <int FRAGMENTS, typename Element>
__device__ auto find_group(const UncheckedRows<Element>&, int number, int) {
  return Group<FRAGMENTS, false>{number * FRAGMENTS * FRAGMENT_LINES};
}

template <int FRAGMENTS>
__device__ auto find_group(const PackedRows& rows, int number, int) {
  Group<FRAGMENTS, false> group{number * FRAGMENTS * FRAGMENT_LINES};
  group.own.norms = {__ldcg(rows.norms + group.own_row())};
  return group;
}

// Padding repeats the first row.
template <int FRAGMENTS>
__device__ auto find_group(const ListedRows& rows, int number, int n_rows) {
  Group<FRAGMENTS, true> group{number * FRAGMENTS * FRAGMENT_LINES};
  const unsigned wanted = group.position(group.own_number());
  const int position = wanted < n_rows ? wanted : 0;
  group.own = rows.list == nullptr ? ListedRow{position, {rows.packed.norms[position]}}
                                   : rows.list[position];
  return group;
}

__device__ inline PackedRows* packed_of(PackedRows& rows) { return &rows; }
__device__ inline PackedRows* packed_of(ListedRows& rows) { return &rows.packed; }

template <typename Source>
constexpr bool IS_PACKED = true;
template <typename Element>
constexpr bool IS_PACKED<UncheckedRows<Element>> = false;

// A lane's parts of a chunk of its rows.
template <int FRAGMENTS, int STEPS>
struct WarpRows {
  uint2 lines[STEPS][2 * FRAGMENTS];

  // The tensor cores take two rows interleaved, and negated so that the product subtracts. Plain
  // moves would not do: ptxas puts those right after the loads, or between the products.
  __device__ void interleave(uint4 (&fragments)[FRAGMENTS][STEPS]) const {
#pragma unroll
    for (int i = 0; i < FRAGMENTS * STEPS; ++i) {
      const int fragment = i / STEPS, step = i % STEPS;
      const uint2 upper = lines[step][2 * fragment], lower = lines[step][2 * fragment + 1];
      fragments[fragment][step] = {negate_halves(upper.x), negate_halves(lower.x),
                                   negate_halves(upper.y), negate_halves(lower.y)};
    }
  }

  template <typename AnyGroup>
  __device__ void load(const PackedRows& rows, const AnyGroup& group, int first_step) {
#pragma unroll
    for (int r = 0; r < 2 * FRAGMENTS; ++r) {
      const int row = group.row(r);
      const uint4* pairs = rows.pair(row, first_step);
#pragma unroll
      for (int step = 0; step + 1 < STEPS; step += 2) {
        const uint4 pair = __ldcg(pairs + step / 2 * QUARTERS);
        lines[step][r] = {pair.x, pair.y};
        lines[step + 1][r] = {pair.z, pair.w};
      }
      if (STEPS % 2 == 1) lines[STEPS - 1][r] = __ldcg(rows.single(row, first_step + STEPS - 1));
    }
  }

  template <typename Element>
  __device__ RowNorms pack(const UncheckedRows<Element>& source, int first_row) {
    RowPacker<FRAGMENTS, false> packer(first_row / FRAGMENT_LINES);
    Rows<Element> rows = source.rows;
    ScalingFor<Element> scaling = source.scaling;
    rows.is_aligned = scaling.origin.is_aligned = true;
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      // float64 values take so many registers that only a few steps can be under way.
      if (IS_DOUBLE<Element> && step % 2 == 0) scheduling_barrier();
      packer.pack(rows, scaling, step, lines[step]);
    }
    const float2 norms = packer.norm_and_residual(source.rows.n_features);

    // A few far rows cost the recheck little. Many call for another scaling.
    constexpr float PLAIN_SQUARE = 64 * 64 * STEPS * STEP_FEATURES;
    const int n_far = __popc(__ballot_sync(WHOLE_WARP, norms.x * norms.x > PLAIN_SQUARE));
    if (!(norms.x < infinity()) || n_far > WARP_SIZE / 2) flag_bad_input(source.bad_input);
    return RowNorms::above(norms.x, norms.y);
  }

  __device__ static void prefetch_rows(const PackedRows& rows, int first_row) {
    constexpr int CACHE_LINES = FRAGMENTS * STEPS * 4;
#pragma unroll
    for (int first = 0; first < CACHE_LINES; first += WARP_SIZE) {
      prefetch(rows.step_of(first_row, 0) + 16 * min(first + lane_id(), CACHE_LINES - 1));
    }
  }

  // The quarters that own a row share its cache lines, of four steps each.
  __device__ static void prefetch_own_row(const PackedRows& rows, int row) {
    constexpr int OWNERS = QUARTERS / (2 * FRAGMENTS);
#pragma unroll
    for (int first = 0; first < STEPS + (STEPS % 4 > 0 && STEPS > 2 ? 3 : 0); first += 4 * OWNERS) {
      prefetch(rows.step_of(row, min(first + quarter_id() / (2 * FRAGMENTS) * 4, STEPS - 1)));
    }
  }

  template <typename Element>
  __device__ static void prefetch_rows(const UncheckedRows<Element>& source, int first_row) {
    constexpr int ROWS = FRAGMENTS * FRAGMENT_LINES;
    constexpr int CACHE_LINE = 128 / sizeof(typename Rows<Element>::Stored);
    const int row = first_row + lane_id() % ROWS;
#pragma unroll
    for (int first = 0; first < STEPS * STEP_FEATURES; first += WARP_SIZE / ROWS * CACHE_LINE) {
      const int feature = first + lane_id() / ROWS * CACHE_LINE;
      if (row < source.rows.n_rows && feature < source.rows.n_features) {
        prefetch(source.rows.address(row, feature));
      }
    }
  }
};
