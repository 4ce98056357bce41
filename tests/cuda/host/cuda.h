// What NVRTC provides without an #include, as far as the guards' headers mention it.
#pragma once

#include "threads.h"

#define __device__
#define __shared__ static
#define __align__(bytes) alignas(bytes)

template <typename V>
V min(V a, V b) { return b < a ? b : a; }

template <typename V>
V max(V a, V b) { return a < b ? b : a; }

// Relaxed, as in CUDA.
template <typename V>
V atomicAdd(V* word, V addend) { return __atomic_fetch_add(word, addend, __ATOMIC_RELAXED); }

// No guard calls these, so declarations are enough to compile the helpers that do.
extern "C" double rint(double) noexcept;
double __dadd_rn(double, double);
double __dsub_rn(double, double);
double __dmul_rn(double, double);
double __fma_rn(double, double, double);
long long __double2ll_rn(double);
float __uint_as_float(unsigned);
long long __double_as_longlong(double);
int __double2hiint(double);
double __hiloint2double(int, int);
int __popc(unsigned);
int __ffs(int);
int __clz(int);
template <typename V> V __ldg(const V*);
template <typename V> V __shfl_sync(unsigned, V, int, int = 32);
template <typename V> V __shfl_up_sync(unsigned, V, unsigned, int = 32);
template <typename V> V __shfl_down_sync(unsigned, V, unsigned, int = 32);
template <typename V> unsigned __match_any_sync(unsigned, V);
double widen(float);
float from_half(unsigned short);
float from_bfloat16(unsigned short);
void prefetch(const void*);
