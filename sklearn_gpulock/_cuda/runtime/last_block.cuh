// Lets one block finish a reduction over the grid, without a second launch.
#pragma once

// Counts this block as finished, and says whether it was the last, which then sees what thread 0
// of each has written. Nobody waits, and the count ends at 0 again.
__device__ inline bool is_last_to_finish(unsigned* finished_blocks, unsigned n_blocks) {
  bool is_last = false;
  if (threadIdx.x == 0) {
    __threadfence();  // its writes must be visible before it counts as finished
    is_last = atomicInc(finished_blocks, n_blocks - 1) == n_blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(is_last);
}
