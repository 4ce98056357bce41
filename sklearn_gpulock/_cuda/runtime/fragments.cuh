// The 16 x 16 fragments that tensor cores multiply. A line is a row or a centre.
#pragma once

#include "runtime/warp.cuh"

constexpr int STEP_FEATURES = 16;
constexpr int STEP_BYTES = 32;  // the features of a step, if they are int8
constexpr int FRAGMENT_LINES = 16;
// Lane (4 * line + quarter) holds a quarter of lines `line` and `line + 8`.
constexpr int QUARTERS = 4;

__device__ inline int line_id() { return lane_id() / QUARTERS; }
__device__ inline int quarter_id() { return lane_id() % QUARTERS; }
