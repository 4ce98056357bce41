// Float64 distances from rows that hold bytes, by integer products: most cards are slow at float64.
// docs/exactness.md gives the method and its error. Less an `offset`, each value is an int8.
#include "distances/integer_root.cuh"
#include "distances/tile.cuh"
#include "runtime/fragments.cuh"

constexpr int GROUP = 8;   // the centres of one product
constexpr int DIGITS = 8;  // of a centre times 2^56, in base 256

// Sets `found` if a value is no such byte. QUARTERS threads share a row.
template <typename Element>
__device__ void find_other_values(Block<THREADS> block, Rows<Element> rows, int offset,
                                  int* found) {
  const Index row = (Index(block.x) * THREADS + threadIdx.x) / QUARTERS;
  if (row >= rows.n_rows) return;
  for (int feature = 4 * quarter_id(); feature < rows.n_features; feature += STEP_FEATURES) {
    for (const auto stored : rows.four_at(row, feature).values) {
      const double value = widen(stored);  // in float32, a subnormal number would pass for 0
      if (value != rint(value) || value < offset - 128 || value > offset + 127) *found = 1;
    }
  }
}

// What a centre alone adds to a squared distance is 2^-55 (2^32 high + low).
struct CenterTerm {
  long long high, low;
  double rounding_distance;  // from the centre to the nearest point of integers
};

__device__ inline int steps_of(int n_features) {
  return (n_features + STEP_BYTES - 1) / STEP_BYTES;
}

// A group's digits for one step, as a product takes them. An array of these is [group][step].
struct Digits {
  uint2 of_lane[DIGITS][WARP_SIZE];
};

// A warp per group. Features past the last have digits of 0.
__device__ void split_into_digits(Block<WARP_SIZE> block, Rows<double> centers, int offset,
                                  Digits* digits, CenterTerm* terms) {
  // Adding this and flipping its bits leaves digits from -128 to 127 that have the same sum.
  constexpr unsigned long long SIGNS = 0x0080808080808080;
  const Index center = Index(block.x) * GROUP + line_id();
  const int n_steps = steps_of(centers.n_features);
  long long high = 0, low = 0;
  double squared = 0;
  for (int step = 0; step < n_steps; ++step) {
    unsigned words[DIGITS][2] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int feature = step * STEP_BYTES + i / 4 * STEP_FEATURES + 4 * quarter_id() + i % 4;
      const bool exists = center < centers.n_rows && feature < centers.n_features;
      const double value = exists ? centers.load(center, feature) : offset;
      const double rest = value - rint(value);
      const long long whole = llrint(value) - offset, fraction = llrint(rest * 0x1p56);
      high += whole * (whole * (1 << 23) + (fraction >> 32));
      low += whole * unsigned(fraction);
      squared += rest * rest;
      const auto all = (whole * (1ull << 56) + fraction + SIGNS) ^ SIGNS;
#pragma unroll
      for (int digit = 0; digit < DIGITS; ++digit) {
        words[digit][i / 4] |= (all >> 8 * digit & 0xff) << 8 * (i % 4);
      }
    }
    Digits& target = digits[Index(block.x) * n_steps + step];
#pragma unroll
    for (int digit = 0; digit < DIGITS; ++digit) {
      target.of_lane[digit][lane_id()] = {words[digit][0], words[digit][1]};
    }
  }
  squared = across_lanes<QUARTERS>(squared, Sum());
  const double scaled = squared * 0x1p23;
  high = across_lanes<QUARTERS>(high, Sum()) + llrint(scaled);
  low = across_lanes<QUARTERS>(low, Sum()) + llrint((scaled - rint(scaled)) * 0x1p32);
  if (quarter_id() == 0) terms[center] = {high, low, sqrt(squared)};
}

// A squared distance times 2^55, as 2^32 high + low. It starts without the product of row and
// centre.
struct SquaredDistance {
  long long high, low;

  __device__ SquaredDistance(int squared_norm, const CenterTerm& term)
      : high(multiply_add_wide(squared_norm, 1 << 23, term.high)), low(term.low) {}

  __device__ void add(int high_part, int low_part, int factor) {
    high = multiply_add_wide(high_part, factor, high);
    low = multiply_add_wide(low_part, factor, low);
  }

  // Below 1/4 too few bits are left. But then the row is the rounded centre.
  __device__ double root(const CenterTerm& term) const {
    const long long carried = high + (low >> 32);
    const unsigned quarters = carried >> 21;
    const double far = integer_root(quarters, __funnelshift_l(low, carried, 11), low << 11);
    return quarters == 0 ? term.rounding_distance : far;
  }
};

// Features past the last come out as -offset.
template <typename Element>
__device__ unsigned as_int8(typename Rows<Element>::StoredFour stored, int offset) {
  unsigned word = 0;
  if constexpr (IS_BYTE<Element>) {
    word = reinterpret_cast<const unsigned&>(stored);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      word |= unsigned(int(Format<Element>::read(stored[i])) & 0xff) << 8 * i;
    }
  }
  return word ^ offset * 0x01010101u;
}

// A warp per tile of 16 rows and centres. Those of a block share their centres, in the L1 cache.
template <typename Element>
__device__ void byte_distances(Block<THREADS, 2> block, Rows<Element> rows, int offset,
                               const Digits* digits, const CenterTerm* terms, int n_centers,
                               double* distances) {
  constexpr int GROUPS = FRAGMENT_LINES / GROUP;
  const int tiles_across = (n_centers + GROUPS * GROUP - 1) / (GROUPS * GROUP);
  const int first_group = block.x % tiles_across * GROUPS, n_steps = steps_of(rows.n_features);
  const Index row_tile = Index(block.x / tiles_across) * (THREADS / WARP_SIZE) + warp_id();
  const Index first_row = row_tile * FRAGMENT_LINES + line_id();

  int products[GROUPS][DIGITS][4] = {}, squared_norms[2] = {};
#pragma unroll 1
  for (int step = 0; step < n_steps; ++step) {
    typename Rows<Element>::StoredFour stored[4];
    with_known_alignment(rows, rows, [&](Rows<Element> rows, auto) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int feature = step * STEP_BYTES + i / 2 * STEP_FEATURES + 4 * quarter_id();
        stored[i] = rows.load_four(min(first_row + i % 2 * 8, rows.n_rows - 1), feature);
      }
    });
    unsigned words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      words[i] = as_int8<Element>(stored[i], offset);
      squared_norms[i % 2] = add_squares(words[i], squared_norms[i % 2]);
    }
    const uint4 fragment = {words[0], words[1], words[2], words[3]};
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
      const Digits& source = digits[Index(first_group + group) * n_steps + step];
#pragma unroll
      for (int digit = 0; digit < DIGITS; ++digit) {
        const uint2 pair = __ldg(&source.of_lane[digit][lane_id()]);
        multiply_add(products[group][digit], fragment, pair.x, pair.y);
      }
    }
  }
  const int of_padding = (n_steps * STEP_BYTES - rows.n_features) * offset * offset;
  for (int& norm : squared_norms) norm = across_lanes<QUARTERS>(norm, Sum()) - of_padding;

#pragma unroll
  for (int group = 0; group < GROUPS; ++group) {
    const int center = (first_group + group) * GROUP + 2 * quarter_id();
    if (center >= n_centers) return;
    const CenterTerm left = terms[center], right = terms[center + 1];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Index row = first_row + 8 * r;
      const auto distance = [&](int cell, const CenterTerm& term) {
        SquaredDistance squared(squared_norms[r], term);
#pragma unroll
        for (int digit = 0; digit < DIGITS / 2; ++digit) {
          squared.add(products[group][DIGITS / 2 + digit][cell], products[group][digit][cell],
                      -(1 << 8 * digit));
        }
        return squared.root(term);
      };
      const double2 pair = {distance(2 * r, left), distance(2 * r + 1, right)};
      if (row >= rows.n_rows) continue;
      double* target = distances + row * n_centers + center;
      if (n_centers % 2 == 0) {
        *reinterpret_cast<double2*>(target) = pair;
      } else {
        target[0] = pair.x;
        if (center + 1 < n_centers) target[1] = pair.y;
      }
    }
  }
}

// The same bits for up to 4 features, where a tile would be mostly padding. A thread keeps EACH
// centres in registers as two words a feature. The grid must have a thread for every EACH.
template <typename Element, int FEATURES>
__device__ void narrow_byte_distances(Block<THREADS, 2> block, Rows<Element> rows, int offset,
                                      const Digits* digits, const CenterTerm* terms, int n_centers,
                                      double* distances) {
  const int across = (n_centers + EACH - 1) / EACH, down = block.grid.x * THREADS / across;
  const int thread = block.x * THREADS + threadIdx.x, first_center = thread % across * EACH;
  if (thread / across >= down) return;

  CenterTerm own[EACH];
  int high[EACH][FEATURES], low[EACH][FEATURES];
#pragma unroll
  for (int c = 0; c < EACH; ++c) {
    const int center = first_center + c;
    own[c] = terms[center];
#pragma unroll
    for (int feature = 0; feature < FEATURES; ++feature) {
      unsigned long long value = 0;
      for (int digit = DIGITS - 1; digit >= 0; --digit) {
        const unsigned word = digits[center / GROUP].of_lane[digit][center % GROUP * QUARTERS].x;
        value = 256 * value + static_cast<signed char>(word >> 8 * feature);
      }
      low[c][feature] = value, high[c][feature] = (value + (1u << 31)) >> 32;
    }
  }

  rows = rows.template with_features<FEATURES>();
  auto next = rows.load_four(min(Index(thread / across), rows.n_rows - 1), 0);
  for (Index row = thread / across; row < rows.n_rows; row += down) {
    const int word = as_int8<Element>(next, offset);
    const int squared_norm = add_squares(word, (FEATURES - 4) * offset * offset);
    next = rows.load_four(min(row + down, rows.n_rows - 1), 0);
    Each<double> results;
#pragma unroll
    for (int c = 0; c < EACH; ++c) {
      SquaredDistance squared(squared_norm, own[c]);
#pragma unroll
      for (int feature = 0; feature < FEATURES; ++feature) {
        squared.add(high[c][feature], low[c][feature],
                    -static_cast<signed char>(word >> 8 * feature));
      }
      results.values[c] = squared.root(own[c]);
    }
    results.store(distances + row * n_centers, first_center, n_centers);
  }
}
