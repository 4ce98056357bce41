// The axis of runs. A kernel is a device function that takes a Block and then its arguments. One of
// the two entries below calls it, so a run executes the same code alone and in a batch.
#pragma once

// What blockIdx and gridDim would say if this block's run had a launch of its own.
struct BlockPlace {
  unsigned x, y;
  uint2 grid;
};

// Also states a kernel's __launch_bounds__, where 0 is no bound.
template <int MAX_THREADS = 0, int MIN_RESIDENT = 0>
struct Block : BlockPlace {
  static constexpr int THREADS = MAX_THREADS, RESIDENT = MIN_RESIDENT;
};

// Bounds were timed on Hopper. Elsewhere they leave a kernel the registers that it needs. Without
// one, ptxas may spill a few to make room for another block.
#ifdef __CUDA_ARCH__
constexpr bool IS_HOPPER = __CUDA_ARCH__ == 900, IS_BLACKWELL = __CUDA_ARCH__ >= 1000;
#else
constexpr bool IS_HOPPER = false, IS_BLACKWELL = false;
#endif

// On Hopper a kernel is started before the writes of the last one have landed: see
// dependent_launch.py. Compilers move read-only loads ahead of such a wait, but none moves a load
// ahead of a branch that may skip it. So this returns true in a way that they cannot foresee.
__device__ inline bool wait_for_earlier_kernels() {
#if __CUDA_ARCH__ == 900
  long long cycles;
  asm volatile(
      "griddepcontrol.wait;\n"
      "mov.u64 %0, %%clock64;"
      : "=l"(cycles)::"memory");
  return cycles != -1;
#else
  return true;
#endif
}

// Each starts on a 64-bit word, as `Launch` packs them.
template <typename First, typename... Rest>
struct Arguments {
  alignas(8) First first;
  Arguments<Rest...> rest;

  template <auto KERNEL, typename... Earlier>
  __device__ __forceinline__ void call(const Earlier&... earlier) const {
    rest.template call<KERNEL>(earlier..., first);
  }
};

template <typename Last>
struct Arguments<Last> {
  alignas(8) Last last;

  template <auto KERNEL, typename... Earlier>
  __device__ __forceinline__ void call(const Earlier&... earlier) const {
    KERNEL(earlier..., last);
  }
};

// One run's part in a launch.
template <typename Kernel>
struct Descriptor;

template <typename KernelBlock, typename... Parameters>
struct Descriptor<void (*)(KernelBlock, Parameters...)> {
  using Block = KernelBlock;
  uint2 grid;
  Arguments<Parameters...> arguments;
};

// A batch of one passes its descriptor by value, which saves an upload and the loads.
template <auto KERNEL, typename Run = Descriptor<decltype(KERNEL)>>
__global__ void __launch_bounds__(Run::Block::THREADS, Run::Block::RESIDENT)
single_entry(const __grid_constant__ Run run) {
  if (!wait_for_earlier_kernels()) return;
  run.arguments.template call<KERNEL>(
      typename Run::Block{{blockIdx.x, blockIdx.y, {gridDim.x, gridDim.y}}});
}

// The run is the grid's fastest index, so blocks that read the same rows run together, and all but
// the first find them in the L2 cache. The other axes are as long as any run needs.
template <auto KERNEL, int MAX_THREADS, int MIN_RESIDENT,
          typename Run = Descriptor<decltype(KERNEL)>>
__global__ void __launch_bounds__(MAX_THREADS, MIN_RESIDENT)
batch_entry(const Run* __restrict__ runs) {
  if (!wait_for_earlier_kernels()) return;
  const Run& run = runs[blockIdx.x];
  if (blockIdx.y >= run.grid.x || blockIdx.z >= run.grid.y) return;
  run.arguments.template call<KERNEL>(typename Run::Block{{blockIdx.y, blockIdx.z, run.grid}});
}
