// The Euclidean distance from every row to every centre, by direct differences.
#include "distances.cuh"
#include "progress.cuh"

constexpr int THREADS = 256;
constexpr int EACH = 4;    // a thread takes EACH rows by EACH centres
constexpr int DEPTH = 16;  // features in shared memory at a time
constexpr int RUN = 64;    // features summed apart before they join the total

// Outside this range, float32 squares may have underflowed or overflowed.
constexpr float SMALLEST_TRUSTED = 0x1p-80f, LARGEST_TRUSTED = 0x1p127f;

template <typename Real>
struct __align__(16) Each {
  Real values[EACH];
};

// Some features of LINES rows or centres. The padding spreads a transposing store over the banks.
template <typename Real, int LINES>
struct Tile {
  Each<Real> groups[DEPTH][LINES / EACH + 1];

  template <typename T>
  __device__ void load(const Rows<T>& lines, Index first_line, int first_feature, int depth) {
    const int fours = depth > 8 ? 4 : depth > 4 ? 2 : 1, shift = fours / 2;
    for (int i = threadIdx.x; i < LINES * fours; i += THREADS) {
      const int line = i >> shift, feature = (i & (fours - 1)) * 4;
      const auto four =
          lines.four_at(min(first_line + line, lines.n_rows - 1), first_feature + feature);
#pragma unroll
      for (int f = 0; f < 4; ++f) {
        groups[feature + f][line / EACH].values[line % EACH] = as<Real>(four[f]);
      }
    }
  }
};

template <typename T>
__device__ __noinline__ float recompute(Rows<T> rows, Index row, Rows<T> centers, Index center) {
  float distance;
  store_rounded(&distance, sqrt(exact_distance(rows, row, centers, center)));
  return distance;
}

// Differences are taken in Real and their runs are added up in Total. A block is ACROSS threads
// wide.
template <typename T, typename Real, typename Total, int ACROSS>
__global__ void __launch_bounds__(THREADS)
all_distances(Rows<T> rows, Rows<T> centers, Real* distances, const Progress* progress) {
  constexpr int TILE_ROWS = THREADS / ACROSS * EACH, TILE_CENTERS = ACROSS * EACH;
  __shared__ Tile<Real, TILE_ROWS> row_tile;
  __shared__ Tile<Real, TILE_CENTERS> center_tile;
  if (is_frozen(progress)) return;
  const int n_centers = centers.n_rows,
            tiles_across = (n_centers + TILE_CENTERS - 1) / TILE_CENTERS;
  const Index first_row = Index(blockIdx.x / tiles_across) * TILE_ROWS;
  const int first_center = blockIdx.x % tiles_across * TILE_CENTERS;
  const int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS;

  Total sums[EACH][EACH] = {};
  Real parts[EACH * EACH] = {};
  for (int first_feature = 0; first_feature < rows.n_features; first_feature += DEPTH) {
    const int depth = min(DEPTH, rows.n_features - first_feature);
    __syncthreads();  // the previous tiles are still being read
    row_tile.load(rows, first_row, first_feature, depth);
    center_tile.load(centers, first_center, first_feature, depth);
    __syncthreads();
#pragma unroll 4
    for (int feature = 0; feature < depth; ++feature) {
      const Each<Real> x = row_tile.groups[feature][down], c = center_tile.groups[feature][across];
#pragma unroll
      for (int i = 0; i < EACH * EACH; ++i) {
        const Real difference = x.values[i / EACH] - c.values[i % EACH];
        parts[i] += difference * difference;
      }
    }
    if (const int end = first_feature + depth; end % RUN != 0 && end < rows.n_features) continue;
#pragma unroll
    for (int i = 0; i < EACH * EACH; ++i) {
      sums[i / EACH][i % EACH] += parts[i];
      parts[i] = 0;
    }
  }

  const int center = first_center + across * EACH;
#pragma unroll
  for (int r = 0; r < EACH; ++r) {
    const Index row = first_row + down * EACH + r;
    if (row >= rows.n_rows || center >= n_centers) return;
    Each<Real> results;
#pragma unroll
    for (int c = 0; c < EACH; ++c) {
      const Real squared = sums[r][c];
      results.values[c] = sqrt(squared);
      if (sizeof(Real) == sizeof(float) &&
          !(SMALLEST_TRUSTED < squared && squared < LARGEST_TRUSTED)) {
        results.values[c] = recompute(rows, row, centers, min(center + c, n_centers - 1));
      }
    }
    Real* target = distances + row * n_centers + center;
    if (n_centers % EACH == 0) {
      *reinterpret_cast<Each<Real>*>(target) = results;
    } else {
#pragma unroll
      for (int c = 0; c < EACH; ++c) {
        if (center + c < n_centers) target[c] = results.values[c];
      }
    }
  }
}
