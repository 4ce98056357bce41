// Distances from sparse rows to dense centres, at a cost that follows the stored values.
#pragma once

#include "distances/direct.cuh"
#include "rows/sparse_rows.cuh"

// A sum of squares in two parts. The coarse one adds multiples of the last place of `pivot`, which
// is above the whole sum, so it never rounds. Only the fine one does.
struct SplitSum {
  double pivot, coarse = 0, fine = 0;
  double fine_size = 0;  // no distance above this shows that rounding

  __device__ void add_square(double value) {
    const double square = __dmul_rn(value, value);
    const double rounded = __dsub_rn(__dadd_rn(square, pivot), pivot);
    coarse += rounded;
    fine += square - rounded;
    fine_size += fabs(square - rounded);
  }
};

// What index_centers derives from the centres.
template <typename T>
struct IndexedCenters {
  Rows<T> rows;
  T* by_feature;  // [feature][centre], padded to whole Fours
  int* supports;  // [centre][n_features]: the features that are not 0, in order
  int* support_sizes;
  double* squared_norms;
  SplitSum* split_norms;

  __device__ int stride() const { return (rows.n_rows + 3) / 4 * 4; }
};

// The centres that go with each kind of rows.
template <typename Element>
struct CentersFor {
  using Type = Points<Element>;
};
template <typename T>
struct CentersFor<Sparse<T>> {
  using Type = IndexedCenters<T>;
};

// Features that are 0 on both sides leave the running sum as it is, so this skips them.
template <typename T>
__device__ double distance_by_merging(const Rows<Sparse<T>>& rows, Index row,
                                      const IndexedCenters<T>& centers, Index center) {
  const int end = rows.n_features;
  const int* support = centers.supports + center * end;
  const int* const support_end = support + centers.support_sizes[center];
  const Index row_end = rows.starts[row + 1];
  double sum = 0;
  for (Index place = rows.starts[row]; place < row_end || support < support_end;) {
    const int of_row = place < row_end ? rows.features[place] : end;
    const int of_center = support < support_end ? *support : end;
    const double x = of_row <= of_center ? widen(rows.values[place++]) : 0;
    const double c = of_center <= of_row ? widen(centers.rows.at(center, *support++)) : 0;
    sum = __dadd_rn(sum, __dmul_rn(__dsub_rn(x, c), __dsub_rn(x, c)));
  }
  return sum;
}

// The exact distances to N adjacent centres, from a multiple of N on. A step is far quicker than
// one of a merge, as no load of the centres waits for another. Lanes stay on the same feature
// whatever their rows, and so share cache lines.
template <int N, typename T>
__device__ void distances_over_all_features(const Rows<Sparse<T>>& rows, Index row,
                                            const IndexedCenters<T>& centers, Index first_center,
                                            double (&sums)[N]) {
  struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Coordinates {
    T of_center[N];
  };
  constexpr int AT_ONCE = (N == 1 ? 64 : 128) / sizeof(Coordinates), NO_FEATURE = -1;
  const Index row_end = rows.starts[row + 1], stride = centers.stride() / N;
  Index place = rows.starts[row];
  const auto next_stored = [&] { return place < row_end ? rows.features[place] : NO_FEATURE; };
  const auto add = [&](int center, double difference) {
    sums[center] = __dadd_rn(sums[center], __dmul_rn(difference, difference));
  };
  const auto* ahead = reinterpret_cast<const Coordinates*>(centers.by_feature + first_center);
#pragma unroll 1
  for (int first = 0, stored = next_stored(); first < rows.n_features; first += AT_ONCE) {
    Coordinates c[AT_ONCE];
#pragma unroll
    for (int f = 0; f < AT_ONCE; ++f, ahead += stride) {
      c[f] = first + f < rows.n_features ? *ahead : Coordinates{};
    }
    if (stored < first || stored >= first + AT_ONCE) {  // no branch then holds up the additions
#pragma unroll
      for (int i = 0; i < AT_ONCE * N; ++i) add(i % N, widen(c[i / N].of_center[i % N]));
      continue;
    }
#pragma unroll
    for (int f = 0; f < AT_ONCE; ++f) {
      double x = 0;
      if (first + f == stored) {
        x = widen(rows.values[place++]);
        stored = next_stored();
      }
#pragma unroll
      for (int i = 0; i < N; ++i) add(i, __dsub_rn(x, widen(c[f].of_center[i])));
    }
  }
}

// Says whether a merge beats its share of a walk over all features for N centres.
template <int N, typename T>
__device__ bool merging_pays(const Rows<Sparse<T>>& rows, Index row,
                             const IndexedCenters<T>& centers, Index center) {
  return rows.n_stored(row) + centers.support_sizes[center] <= rows.n_features / (2 * N);
}

// At worst it costs about what the distance from a dense row does.
template <int UNROLL = 1, typename T>
__device__ double exact_distance(const Rows<Sparse<T>>& rows, Index row,
                                 const IndexedCenters<T>& centers, Index center) {
  if (merging_pays<1>(rows, row, centers, center)) {
    return distance_by_merging(rows, row, centers, center);
  }
  double sum[1] = {};
  distances_over_all_features(rows, row, centers, center, sum);
  return sum[0];
}

// Distances this small may consist of underflow.
constexpr double SMALLEST_EXPANDED = 0x1p-960;
// Stands for a distance that only the exact one can tell.
constexpr double CANCELLED = -1;

// For distances far below the norms, as beside a column of years. It reads only the row's features.
template <typename T>
__device__ double split_distance(const Rows<Sparse<T>>& rows, Index row,
                                 const IndexedCenters<T>& centers, Index center) {
  const SplitSum norm = centers.split_norms[center];
  SplitSum covered{norm.pivot};
  double present = 0;
  rows.for_each_value(row, 0, 1, [&](Index place, T value) {
    const double x = widen(value), c = widen(centers.rows.at(center, rows.features[place]));
    present += (x - c) * (x - c);
    covered.add_square(c);
  });
  const double distance = present + ((norm.coarse - covered.coarse) + (norm.fine - covered.fine));
  return distance > norm.fine_size + SMALLEST_EXPANDED ? distance : CANCELLED;
}

// Within about 1e-14 of the exact distance. What the row lacks is the centre's norm less the rest.
template <typename T>
__device__ double close_distance(const Rows<Sparse<T>>& rows, Index row,
                                 const IndexedCenters<T>& centers, Index center) {
  const double norm = centers.squared_norms[center];
  double present = 0, covered = 0;
  rows.for_each_value(row, 0, 1, [&](Index place, T value) {
    const double x = widen(value), c = widen(centers.rows.at(center, rows.features[place]));
    present += (x - c) * (x - c);
    covered += c * c;
  });
  double distance = present + (norm - covered);
  if (distance > 0x1p-5 * norm + SMALLEST_EXPANDED) return distance;
  distance = split_distance(rows, row, centers, center);
  return distance != CANCELLED ? distance : exact_distance(rows, row, centers, center);
}

template <typename Element>
__device__ double close_distance(const Rows<Element>& rows, Index row,
                                 const Points<Element>& centers, Index center) {
  return exact_distance<4>(rows, row, centers, center);
}

// The warp calls visit(center, |x|^2 - 2 x.c + |c|^2, |x|^2 + |c|^2), in one lane for each centre.
// A lane has four adjacent centres at a time.
template <typename T, typename Visit>
__device__ void for_each_expansion(const Rows<Sparse<T>>& rows, Index row,
                                   const IndexedCenters<T>& centers, Visit visit) {
  using Four = typename Rows<T>::Four;
  const int n_centers = centers.rows.n_rows, stride = centers.stride();
  const Index end = rows.starts[row + 1];
  for (int group = 0; group < n_centers; group += 4 * WARP_SIZE) {
    const int first = group + 4 * lane_id();
    const T* own = centers.by_feature + min(first, stride - 4);
    double products[4] = {}, norm = 0;
    for (Index start = rows.starts[row]; start < end; start += WARP_SIZE) {
      const bool exists = start + lane_id() < end;
      const double value = exists ? widen(__ldcs(rows.values + start + lane_id())) : 0;
      const int feature = exists ? __ldcs(rows.features + start + lane_id()) : 0;
      norm += value * value;
      const int count = min(Index(WARP_SIZE), end - start);
#pragma unroll 8
      for (int lane = 0; lane < count; ++lane) {
        const Index line = __shfl_sync(WHOLE_WARP, feature, lane);
        const Four c = *reinterpret_cast<const Four*>(own + line * stride);
        const double x = __shfl_sync(WHOLE_WARP, value, lane);
#pragma unroll
        for (int i = 0; i < 4; ++i) products[i] += x * widen(c[i]);
      }
    }
    norm = across_lanes(norm, Sum());
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (first + i >= n_centers) break;
      const double norms = norm + centers.squared_norms[first + i];
      visit(first + i, norms - 2 * products[i], norms);
    }
  }
}
