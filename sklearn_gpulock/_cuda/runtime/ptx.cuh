// The inline PTX that any card runs, so that the other files are plain CUDA C++ and can also be
// built for the CPU against a stand-in for this one.
#pragma once

// Who may touch a word: one block, in shared memory, or the whole GPU, in global memory.
enum class Scope { Block, Device };

__device__ inline unsigned char* dynamic_shared_memory() {
  extern __shared__ __align__(128) unsigned char memory[];
  return memory;
}

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// ptxas interleaves independent work until the registers are full, and then spills a few. It moves
// nothing across this event, which only a profiler would count.
__device__ inline void scheduling_barrier() { asm volatile("pmevent 0;" ::: "memory"); }

// ---- Conversions. CuPy compiles with flush-to-zero, which a plain cast would obey.

__device__ inline double widen(double value) { return value; }

__device__ inline double widen(float value) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
}

template <typename Real, typename T>
__device__ inline Real as(T value) {
  if constexpr (sizeof(Real) > sizeof(T)) {
    return widen(value);
  } else {
    return value;
  }
}

__device__ inline void store_rounded(double* target, double value) { *target = value; }

__device__ inline void store_rounded(float* target, double value) {
  float narrow;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(value));
  *target = narrow;
}

__device__ inline unsigned short to_half(float value) {
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

__device__ inline unsigned to_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned halves;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(halves) : "f"(high), "f"(low));
  return halves;
#else
  return to_half(low) | unsigned(to_half(high)) << 16;
#endif
}

__device__ inline unsigned negate_halves(unsigned halves) {
  asm("neg.f16x2 %0, %0;" : "+r"(halves));
  return halves;
}

__device__ inline float from_half(unsigned short half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

// The least bfloat16 that is no less than a value, which is neither negative nor NaN.
__device__ inline unsigned short bfloat16_above(float value) {
  return (__float_as_uint(value) + 0xffffu) >> 16;
}

__device__ inline float from_bfloat16(unsigned short bits) { return __uint_as_float(bits << 16); }

// ---- One instruction each in float32, good to about two units in the last place

__device__ inline double reciprocal(double value) { return 1 / value; }
__device__ inline double square_root(double value) { return sqrt(value); }
__device__ inline double binary_log(double value) { return log2(value); }
__device__ inline double binary_exp(double value) { return exp2(value); }

__device__ inline float reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ inline float square_root(float value) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ inline float binary_log(float value) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ inline float binary_exp(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// ---- a * b + c, held between 0 and 1

__device__ inline double fma_within_unit(double a, double b, double c) {
  return min(max(fma(a, b, c), 0.0), 1.0);
}

__device__ inline float fma_within_unit(float a, float b, float c) {
  asm("fma.rn.ftz.sat.f32 %0, %0, %1, %2;" : "+f"(a) : "f"(b), "f"(c));
  return a;
}

// ---- Integer products

// Adds the squares of four int8 values. NVRTC 12.0 lacks __dp4a.
__device__ inline int add_squares(unsigned bytes, int sum) {
  asm("dp4a.s32.s32 %0, %1, %1, %0;" : "+r"(sum) : "r"(bytes));
  return sum;
}

// a * b + c. For a constant b, the compiler would shift and add in more instructions.
__device__ inline long long multiply_add_wide(int a, int b, long long c) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(c) : "r"(a), "r"(b));
  return c;
}

// ---- Memory order

template <Scope scope>
__device__ inline unsigned load_relaxed(const unsigned* word) {
  unsigned value;
  if constexpr (scope == Scope::Block) {
    asm volatile("ld.relaxed.cta.shared.u32 %0, [%1];"
                 : "=r"(value)
                 : "r"(shared_address(word))
                 : "memory");
  } else {
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  }
  return value;
}

template <Scope scope>
__device__ inline unsigned load_acquire(const unsigned* word) {
  unsigned value;
  if constexpr (scope == Scope::Block) {
    asm volatile("ld.acquire.cta.shared.u32 %0, [%1];"
                 : "=r"(value)
                 : "r"(shared_address(word))
                 : "memory");
  } else {
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  }
  return value;
}

template <Scope scope>
__device__ inline unsigned exchange_acquire(unsigned* word, unsigned value) {
  unsigned old;
  if constexpr (scope == Scope::Block) {
    asm volatile("atom.acquire.cta.shared.exch.b32 %0, [%1], %2;"
                 : "=r"(old)
                 : "r"(shared_address(word)), "r"(value)
                 : "memory");
  } else {
    asm volatile("atom.acquire.gpu.global.exch.b32 %0, [%1], %2;"
                 : "=r"(old)
                 : "l"(word), "r"(value)
                 : "memory");
  }
  return old;
}

template <Scope scope>
__device__ inline void store_release(unsigned* word, unsigned value) {
  if constexpr (scope == Scope::Block) {
    asm volatile("st.release.cta.shared.u32 [%0], %1;" ::"r"(shared_address(word)), "r"(value)
                 : "memory");
  } else {
    asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
  }
}

template <Scope scope>
__device__ inline void add_release(unsigned* word, unsigned value) {
  if constexpr (scope == Scope::Block) {
    asm volatile("red.release.cta.shared.add.u32 [%0], %1;" ::"r"(shared_address(word)), "r"(value)
                 : "memory");
  } else {
    asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
  }
}

// ---- Copies from global to shared memory, in the background where the card can

// What does not exist is not read, and arrives as zeros.
__device__ inline void start_copy(uint4* shared, const uint4* global, bool exists = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(global), "r"(exists ? 16 : 0)
               : "memory");
#else
  *shared = exists ? *global : uint4{};
#endif
}

// Waits for this thread's copies only. A barrier must follow before others read them.
__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

__device__ inline void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// ---- Tensor cores

// Loads four 8 x 8 matrices of halves from shared memory. Each lane names one of their 32 rows.
// A constant `offset` becomes part of the instruction, where `row + offset` may take a register.
template <bool TRANSPOSED>
__device__ inline uint4 load_matrices(const uint4* row, int offset = 0) {
  const unsigned address = shared_address(row) + offset * sizeof(uint4);
  uint4 parts;
  if constexpr (TRANSPOSED) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w)
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w)
                 : "r"(address)
                 : "memory");
  }
  return parts;
}

// sums (16 x 8, float) += a (16 x 16, half) * b (16 x 8, half), held across a warp in the
// fragment layout of PTX's mma.m16n8k16.
__device__ inline void multiply_add(float (&sums)[4], uint4 a, unsigned b_low, unsigned b_high) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};\n"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
#endif
}

// sums (16 x 8, int) += a (16 x 32, int8) * b (32 x 8, int8), exactly, as PTX's mma.m16n8k32.
__device__ inline void multiply_add(int (&sums)[4], uint4 a, unsigned b_low, unsigned b_high) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
#else
  asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%4}, {%8}, {%0, %1};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2, %3}, {%5}, {%8}, {%2, %3};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%6}, {%9}, {%0, %1};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2, %3}, {%7}, {%9}, {%2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
#endif
}
