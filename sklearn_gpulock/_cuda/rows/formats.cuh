// How the values of dense rows are stored, and the type in which kernels read them. A kernel takes
// one of these as its Element: float, double, Widened or Normalized.
#pragma once

#include "runtime/ptx.cuh"

template <typename T>
struct Format {
  using Stored = T;
  using Real = T;
  static constexpr bool IS_NORMALIZED = false;
  __device__ static T read(T value) { return value; }
};

template <typename Element>
using RealOf = typename Format<Element>::Real;

// Narrow types that C++ lacks. Float holds each of their values.
struct Half;
struct Bfloat16;

template <>
struct Format<Half> : Format<unsigned short> {
  __device__ static float read(unsigned short bits) { return from_half(bits); }
};

template <>
struct Format<Bfloat16> : Format<unsigned short> {
  __device__ static float read(unsigned short bits) { return from_bfloat16(bits); }
};

// A narrow type that is read as a wider one.
template <typename Narrow, typename Wide>
struct Widened;

template <typename Narrow, typename Wide>
struct Format<Widened<Narrow, Wide>> : Format<Narrow> {
  using Real = Wide;
  __device__ static Wide read(typename Format<Narrow>::Stored stored) {
    const auto value = Format<Narrow>::read(stored);
    if constexpr (sizeof(value) == sizeof(float)) {
      return as<Wide>(value);
    } else {
      return value;
    }
  }
};

// The same, each divided by the length of its row. A copy of those would be far larger.
template <typename Narrow, typename Wide = double>
struct Normalized;

template <typename Narrow, typename Wide>
struct Format<Normalized<Narrow, Wide>> : Format<Widened<Narrow, Wide>> {
  static constexpr bool IS_NORMALIZED = true;
};

template <typename Element>
constexpr bool IS_DOUBLE = sizeof(RealOf<Element>) == sizeof(double);

template <typename Element>
constexpr bool IS_BYTE =
    sizeof(typename Format<Element>::Stored) == 1 && !Format<Element>::IS_NORMALIZED;
