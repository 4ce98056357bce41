// A read-only matrix of any layout. Rows of data and centres both arrive as one.
#pragma once

// Row numbers and offsets, which may pass 2^31.
using Index = long long;

template <typename T>
struct Rows {
  const T* data;
  Index n_rows;
  Index row_stride;
  Index feature_stride;
  int n_features;
  int is_aligned;  // features are adjacent, and each row is a whole number of aligned Fours

  struct __align__(16) Four {
    T values[4];
    __device__ T operator[](int i) const { return values[i]; }
  };

  // Tells the compiler what follows from a kernel's FEATURES, which is exact up to 4.
  template <int FEATURES>
  __device__ Rows with_features() const {
    Rows known = *this;
    if (FEATURES <= 4) known.n_features = FEATURES;
    if (FEATURES < 4) known.is_aligned = false;
    return known;
  }

  __device__ const T* address(Index row, int feature) const {
    return data + row * row_stride + feature * feature_stride;
  }

  __device__ T at(Index row, int feature) const { return __ldg(address(row, feature)); }

  // Four features from a multiple of four on. Those past the last feature read as 0.
  __device__ Four four_at(Index row, int feature) const {
    Four four{};
    if (is_aligned) {
      if (feature < n_features) {
        four = *reinterpret_cast<const Four*>(data + row * row_stride + feature);
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (feature + i < n_features) four.values[i] = at(row, feature + i);
      }
    }
    return four;
  }
};

// Calls work(a, b) in one copy of its code for aligned rows, free of their tests, or one for any.
template <typename T, typename Work>
__device__ void with_known_alignment(Rows<T> a, Rows<T> b, Work work) {
  if (a.is_aligned && b.is_aligned) {
    a.is_aligned = b.is_aligned = true;
    work(a, b);
  } else {
    a.is_aligned = b.is_aligned = false;
    work(a, b);
  }
}

// The screens work on (x - origin) * scale. See Frame in _engine/survey.py.
template <typename T>
struct Frame {
  Rows<T> origin;  // one row
  double scale;

  __device__ float place(T value, T origin_value) const {
    return static_cast<float>((value - origin_value) * static_cast<T>(scale));
  }
};
