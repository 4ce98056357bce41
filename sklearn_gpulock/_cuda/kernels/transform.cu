// The Euclidean distance from every row to every centre, by direct differences.
#include "distances.cuh"

constexpr int SIDE = 16;  // a block is SIDE x SIDE threads
constexpr int EACH = 4;   // a thread takes EACH rows by EACH centres
constexpr int TILE = SIDE * EACH;
constexpr int DEPTH = 16;  // features summed in T before their sum joins the float64 one

// Outside this range, float32 squares may have underflowed or overflowed.
constexpr double SMALLEST_TRUSTED = 0x1p-80, LARGEST_TRUSTED = 0x1p127;

template <typename T>
__device__ void load_tile(T (&tile)[DEPTH][TILE + 1], const Rows<T>& lines, Index first_line,
                          int first_feature) {
  const int feature = first_feature + threadIdx.x % DEPTH;
  for (int line = threadIdx.x / DEPTH; line < TILE; line += SIDE * SIDE / DEPTH) {
    const bool exists = first_line + line < lines.n_rows && feature < lines.n_features;
    tile[threadIdx.x % DEPTH][line] = exists ? lines.at(first_line + line, feature) : T(0);
  }
}

template <typename T>
__device__ __noinline__ double recompute(Rows<T> rows, Index row, Rows<T> centers, Index center) {
  return exact_distance(rows, row, centers, center);
}

template <typename T>
__global__ void __launch_bounds__(SIDE * SIDE)
all_distances(Rows<T> rows, Rows<T> centers, T* distances) {
  __shared__ T row_tile[DEPTH][TILE + 1], center_tile[DEPTH][TILE + 1];
  const Index tiles_across = (centers.n_rows + TILE - 1) / TILE;
  const Index first_row = blockIdx.x / tiles_across * TILE;
  const Index first_center = blockIdx.x % tiles_across * TILE;
  const int down = threadIdx.x / SIDE, across = threadIdx.x % SIDE;

  double sums[EACH * EACH] = {};
  for (int first_feature = 0; first_feature < rows.n_features; first_feature += DEPTH) {
    __syncthreads();  // the previous tiles are still being read
    load_tile(row_tile, rows, first_row, first_feature);
    load_tile(center_tile, centers, first_center, first_feature);
    __syncthreads();
    T parts[EACH * EACH] = {};
    for (int depth = 0; depth < min(DEPTH, rows.n_features - first_feature); ++depth) {
#pragma unroll
      for (int i = 0; i < EACH * EACH; ++i) {
        const T difference =
            row_tile[depth][down + i / EACH * SIDE] - center_tile[depth][across + i % EACH * SIDE];
        parts[i] += difference * difference;
      }
    }
#pragma unroll
    for (int i = 0; i < EACH * EACH; ++i) sums[i] += parts[i];
  }

#pragma unroll
  for (int i = 0; i < EACH * EACH; ++i) {
    const Index row = first_row + down + i / EACH * SIDE;
    const Index center = first_center + across + i % EACH * SIDE;
    if (row >= rows.n_rows || center >= centers.n_rows) continue;
    T* distance = distances + row * centers.n_rows + center;
    if (sizeof(T) == sizeof(double) || (SMALLEST_TRUSTED < sums[i] && sums[i] < LARGEST_TRUSTED)) {
      *distance = sqrt(static_cast<T>(sums[i]));
    } else {
      store_rounded(distance, sqrt(recompute(rows, row, centers, center)));
    }
  }
}
