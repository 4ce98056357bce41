// Rows in canonical CSR. Kernels that serve both kinds take Sparse<T> as their Element.
#pragma once

#include "rows/rows.cuh"

template <typename T>
struct Sparse;

template <typename T>
struct Format<Sparse<T>> : Format<T> {};

template <typename T>
struct Rows<Sparse<T>> {
  const T* values;
  const int* features;  // rising within a row
  const Index* starts;  // [row + 1]
  Index n_rows;
  int n_features;

  __device__ bool is_by_column() const { return false; }
  __device__ void prefetch_short(Index) const {}
  __device__ Index n_stored(Index row) const { return starts[row + 1] - starts[row]; }

  template <typename Visit>
  __device__ void for_each_value(Index row, int first, int step, Visit visit) const {
    for (Index place = starts[row] + first; place < starts[row + 1]; place += step) {
      visit(place, __ldg(values + place));
    }
  }

  // The place of the row's first value at `feature` or beyond.
  __device__ Index place_of(Index row, int feature) const {
    Index low = starts[row], high = starts[row + 1];
    if (feature == 0 || feature >= n_features) return feature == 0 ? low : high;
    while (low < high) {
      const Index middle = (low + high) / 2;
      if (features[middle] < feature) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};
