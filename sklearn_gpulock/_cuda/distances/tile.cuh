// A block's tile of Euclidean distances from rows to centres, by direct differences.
#pragma once

#include "distances/direct.cuh"

constexpr int THREADS = 256;
constexpr int EACH = 4;  // a thread takes EACH rows by EACH centres
constexpr int RUN = 64;  // features summed apart before they join the total

// Outside this range, float32 squares may have underflowed or overflowed.
constexpr float SMALLEST_TRUSTED = 0x1p-80f, LARGEST_TRUSTED = 0x1p127f;

template <typename Real>
struct __align__(16) Each {
  Real values[EACH];

  // Writes to a row of a table, from `first` on and no farther than its end.
  __device__ void store(Real* line, int first, int length) const {
    if (length % EACH == 0) {
      if (first < length) *reinterpret_cast<Each*>(line + first) = *this;
    } else {
#pragma unroll
      for (int i = 0; i < EACH; ++i) {
        if (first + i < length) line[first + i] = values[i];
      }
    }
  }
};

// Some features of LINES rows or centres. The padding spreads a transposing store over the banks.
template <typename Real, int LINES, int DEPTH>
struct FeatureTile {
  Each<Real> groups[DEPTH][LINES / EACH + 1];

  template <typename Element>
  __device__ void load(const Rows<Element>& lines, Index first_line, int first_feature, int depth) {
    const int shift = (depth > 4) + (depth > 8) + (depth > 16), fours = 1 << shift;
    for (int i = threadIdx.x; i < LINES * fours; i += THREADS) {
      const int line = i >> shift, feature = (i & (fours - 1)) * 4;
      const auto four =
          lines.four_at(min(first_line + line, lines.n_rows - 1), first_feature + feature);
#pragma unroll
      for (int f = 0; f < 4; ++f) {
        groups[feature + f][line / EACH].values[line % EACH] = as<Real>(four[f]);
      }
    }
  }
};

// Clamps its indices itself, or callers would hold the results in registers throughout.
template <typename Element>
__device__ __noinline__ float recompute(Rows<Element> rows, Index row, Points<Element> centers,
                                        Index center) {
  row = min(row, rows.n_rows - 1);
  center = min(center, centers.n_rows - 1);
  float distance;
  store_rounded(&distance, sqrt(exact_distance(rows, row, centers, center)));
  return distance;
}

// Turns a row's squared distances into distances. A row or centre past the end repeats the last.
template <typename Real, typename Element, typename Total>
__device__ Each<Real> roots_of(const Total (&sums)[EACH], const Rows<Element>& rows, Index row,
                               const Points<Element>& centers, int first_center) {
  Each<Real> results;
  unsigned least = ~0u, largest = 0;  // as integers, Hopper compares three at a time
#pragma unroll
  for (int c = 0; c < EACH; ++c) {
    const Real squared = sums[c];
    results.values[c] = square_root(squared);
    least = min(least, __float_as_uint(squared));
    largest = max(largest, __float_as_uint(squared));
  }
  const bool is_trusted =
      SMALLEST_TRUSTED < __uint_as_float(least) && __uint_as_float(largest) < LARGEST_TRUSTED;
  if (sizeof(Real) == sizeof(float) && !is_trusted) {
#pragma unroll
    for (int c = 0; c < EACH; ++c) {
      results.values[c] = recompute(rows, row, centers, first_center + c);
    }
  }
  return results;
}

// Differences are taken in Real, and their runs added up in Total. A block is ACROSS threads wide.
template <typename Element, typename Real, typename Total, int ACROSS>
struct DistanceTile {
  static constexpr int ROWS = THREADS / ACROSS * EACH, CENTERS = ACROSS * EACH;
  static constexpr int DEPTH = ACROSS < 16 ? 16 : 32;  // features in shared memory at a time
  const Rows<Element>& rows;
  const Points<Element>& centers;
  Index first_row;  // this thread's
  int first_center;
  Total sums[EACH][EACH] = {};

  __device__ DistanceTile(const Rows<Element>& rows, const Points<Element>& centers, Index row_tile,
                          int center_tile)
      : rows(rows), centers(centers) {
    __shared__ FeatureTile<Real, ROWS, DEPTH> row_features;
    __shared__ FeatureTile<Real, CENTERS, DEPTH> center_features;
    const int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS;
    first_row = row_tile * ROWS + down * EACH;
    first_center = center_tile * CENTERS + across * EACH;

    Real parts[EACH * EACH] = {};
    for (int first_feature = 0; first_feature < rows.n_features; first_feature += DEPTH) {
      const int depth = min(DEPTH, rows.n_features - first_feature);
      __syncthreads();  // the previous tiles are still being read
      row_features.load(rows, row_tile * ROWS, first_feature, depth);
      center_features.load(centers, center_tile * CENTERS, first_feature, depth);
      __syncthreads();
#pragma unroll 8
      for (int feature = 0; feature < depth; ++feature) {
        const Each<Real> x = row_features.groups[feature][down],
                         c = center_features.groups[feature][across];
#pragma unroll
        for (int i = 0; i < EACH * EACH; ++i) {
          const Real difference = x.values[i / EACH] - c.values[i % EACH];
          parts[i] += difference * difference;
        }
      }
      if (const int end = first_feature + depth; end % RUN != 0 && end < rows.n_features) continue;
#pragma unroll
      for (int i = 0; i < EACH * EACH; ++i) {
        sums[i / EACH][i % EACH] += parts[i];
        parts[i] = 0;
      }
    }
  }

  // The distances of this thread's r-th row.
  __device__ Each<Real> distances(int r) const {
    return roots_of<Real>(sums[r], rows, first_row + r, centers, first_center);
  }
};
