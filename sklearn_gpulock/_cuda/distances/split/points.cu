// Splits rows or centres into pairs of halves.
#include "distances/split/points.cuh"
#include "runtime/progress.cuh"
#include "runtime/warp.cuh"

constexpr int WARPS = 4, THREADS = WARPS * WARP_SIZE;

// A warp per 16 points. The grid covers the padding after the last point too.
template <typename Element>
__device__ void split_points(Block<THREADS, IS_BLACKWELL ? 4 : 0> block, Rows<Element> points,
                             SplitScaling<RealOf<Element>> scaling, int are_centers,
                             SplitPoints split, const Progress* progress) {
  // The squared norm of a row that is only padding. No distance to it is small enough to recheck.
  constexpr float FAR_FROM_ALL = 0x1p40f;
  if (has_stopped(progress)) return;
  const unsigned group = block.x * WARPS + warp_id();
  const Index point = Index(group) * FRAGMENT_LINES + line_id();
  double squared_norms[2] = {};
#pragma unroll 2
  for (int step = 0; step < split.n_steps; ++step) {
    float upper[4], lower[4];
    read_quarter(points, point, step, scaling, are_centers, upper, squared_norms[0]);
    read_quarter(points, point + 8, step, scaling, are_centers, lower, squared_norms[1]);
    const Split both = Split::of(upper, lower);
    const unsigned words[8] = {both.high.x, both.high.y, both.high.z, both.high.w,
                               both.low.x,  both.low.y,  both.low.z,  both.low.w};
    unsigned* matrices = reinterpret_cast<unsigned*>(split.fragment(group, step));
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (i < 4 || split.has_low_parts()) matrices[i * WARP_SIZE + lane_id()] = words[i];
    }
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float squared_norm = across_lanes<QUARTERS>(squared_norms[i], Sum());
    const bool is_padding = point + 8 * i >= points.n_rows;
    const float padding = are_centers ? infinity() : FAR_FROM_ALL;
    if (quarter_id() == 0) split.squared_norms[point + 8 * i] = is_padding ? padding : squared_norm;
  }
}
