// A read-only matrix of any layout. Rows of data and centres both arrive as one.
#pragma once

#include "rows/formats.cuh"
#include "runtime/runs.cuh"

// Row numbers and offsets, which may pass 2^31.
using Index = long long;

template <typename T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) FourOf {
  T values[4];
  __device__ T operator[](int i) const { return values[i]; }
};

template <typename Element>
struct Rows {
  using Stored = typename Format<Element>::Stored;
  using T = RealOf<Element>;
  using StoredFour = FourOf<Stored>;
  using Four = FourOf<T>;

  const Stored* data;
  const double* lengths;  // [row], if Normalized
  Index n_rows;
  Index row_stride;
  Index feature_stride;
  int n_features;
  int is_aligned;  // features are adjacent, and each row is a whole number of aligned StoredFours

  // Tells the compiler what follows from a kernel's FEATURES, which is exact up to 4.
  template <int FEATURES>
  __device__ Rows with_features() const {
    Rows known = *this;
    if (FEATURES <= 4) known.n_features = FEATURES;
    if (FEATURES < 4) known.is_aligned = false;
    return known;
  }

  // Whether they lie in C order, without gaps.
  __device__ bool is_packed() const { return feature_stride == 1 && row_stride == n_features; }

  // Tells the compiler that they do.
  __device__ Rows as_packed() const {
    return {data, lengths, n_rows, n_features, 1, n_features, is_aligned};
  }

  // The same integers, read as another type.
  template <typename Other>
  __device__ Rows<Widened<Stored, Other>> read_as() const {
    return {data, lengths, n_rows, row_stride, feature_stride, n_features, is_aligned};
  }

  __device__ bool is_by_column() const { return feature_stride > row_stride; }

  // Makes a later row row 0, and leaves `n_rows` as it is.
  __device__ void skip(Index count) {
    data += count * row_stride;
    if (Format<Element>::IS_NORMALIZED) lengths += count;
  }

  __device__ const Stored* address(Index row, int feature) const {
    return data + (row * row_stride + feature * feature_stride);
  }

  // Prefetches a row into the L2 cache, if that takes one request.
  __device__ void prefetch_short(Index row) const {
    if (n_features <= 16) prefetch(address(row, 0));
  }

  // The same for a row of any length, if its features are adjacent.
  __device__ void prefetch_row(Index row) const {
    if (feature_stride != 1) return;
    for (int feature = 0; feature < n_features; feature += 128 / sizeof(Stored)) {
      prefetch(data + (row * row_stride + feature));
    }
  }

  // Loading and reading are apart, so that a kernel can load several rows before it waits for one.
  __device__ T read(Stored stored, Index row) const {
    const T value = Format<Element>::read(stored);
    if constexpr (!Format<Element>::IS_NORMALIZED) {
      return value;
    } else if constexpr (sizeof(T) == sizeof(double)) {
      return value / __ldg(lengths + row);
    } else {
      return widen(value) * (1 / __ldg(lengths + row));  // a row's values share the division
    }
  }

  __device__ Four read(StoredFour four, Index row) const {
    return {read(four[0], row), read(four[1], row), read(four[2], row), read(four[3], row)};
  }

  __device__ Stored load(Index row, int feature) const { return __ldg(address(row, feature)); }

  // Four features from a multiple of four on. Those past the last feature are 0.
  __device__ StoredFour load_four(Index row, int feature) const {
    StoredFour four{};
    if (is_aligned) {
      if (feature < n_features) {
        four = *reinterpret_cast<const StoredFour*>(data + row * row_stride + feature);
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (feature + i < n_features) four.values[i] = load(row, feature + i);
      }
    }
    return four;
  }

  __device__ T at(Index row, int feature) const { return read(load(row, feature), row); }
  __device__ Four four_at(Index row, int feature) const {
    return read(load_four(row, feature), row);
  }
  __device__ Four aligned_four(Index row, int number) const {
    return read(reinterpret_cast<const StoredFour*>(data + row * row_stride)[number], row);
  }

  // Calls visit(place, value) for every `step`-th feature. Places count as in a C-ordered copy.
  template <typename Visit>
  __device__ void for_each_value(Index row, int first, int step, Visit visit) const {
    for (int feature = first; feature < n_features; feature += step) {
      visit(row * n_features + feature, at(row, feature));
    }
  }
};

// Centres, or other points, in the type in which rows of this Element are read.
template <typename Element>
using Points = Rows<RealOf<Element>>;

// Calls work(a, b) in one copy of its code for aligned rows, free of their tests, or one for any.
template <typename A, typename B, typename Work>
__device__ void with_known_alignment(Rows<A> a, Rows<B> b, Work work) {
  if (a.is_aligned && b.is_aligned) {
    a.is_aligned = b.is_aligned = true;
    work(a, b);
  } else {
    a.is_aligned = b.is_aligned = false;
    work(a, b);
  }
}

// The screens work on (x - origin) * scale. See Scaling in _core/scaling.py.
template <typename T>
struct Scaling {
  Rows<T> origin;  // one row
  double scale;

  __device__ float place(T value, T origin_value) const {
    return static_cast<float>((value - origin_value) * static_cast<T>(scale));
  }
};

template <typename Element>
using ScalingFor = Scaling<RealOf<Element>>;
