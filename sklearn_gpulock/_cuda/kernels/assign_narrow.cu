// Labels rows of few features: float32 direct differences in registers, and the exact distance
// for a row whose two nearest centres are too close to call. docs/exactness.md has the bound.
#include "distances.cuh"
#include "labels.cuh"
#include "progress.cuh"

constexpr int THREADS = 256;
// A centre's place in its tile replaces the last bits of its distance, so one minimum finds both.
constexpr int TILE_CENTERS = 64;
constexpr unsigned PLACE_BITS = TILE_CENTERS - 1;

// Rounding in the sums, the lost last bits, and a share of the rounding of float64 input.
constexpr float RELATIVE_DOUBT = 0x1p-14f;
// The rest of the rounding of float64 input, as a fraction of the row's squared norm.
constexpr float NARROWING_DOUBT = 0x1p-27f;

template <typename T>
constexpr bool IS_NARROWED = sizeof(T) > sizeof(float);

// float32 input is only scaled, which is exact. float64 is centred so as to lose less.
template <typename T>
__device__ float to_screen(const Frame<T>& frame, T value, int feature) {
  const bool centred = IS_NARROWED<T> && feature < frame.origin.n_features;
  return frame.place(value, centred ? frame.origin.at(0, feature) : T(0));
}

template <typename T, int PADDED>
__device__ void load_tile(float (&tile)[TILE_CENTERS][PADDED], const Rows<T>& centers,
                          int first_center, const Frame<T>& frame) {
  const int count = min(TILE_CENTERS, int(centers.n_rows) - first_center);
  __syncthreads();  // the previous tile is still being read
#pragma unroll 1
  for (int cell = threadIdx.x; cell < count * PADDED; cell += THREADS) {
    const int place = cell / PADDED, feature = cell % PADDED;
    const T value = feature < centers.n_features ? centers.at(first_center + place, feature) : T(0);
    tile[place][feature] = to_screen(frame, value, feature);
  }
  __syncthreads();
}

// Labels `first_row` and every THREADS-th row after it, ROWS in all.
template <int FEATURES, int ROWS, typename T, int PADDED>
__device__ void label_rows(const Rows<T>& rows, int first_row, const Rows<T>& centers,
                           const Frame<T>& frame, float (&tile)[TILE_CENTERS][PADDED],
                           Labels labels) {
  const int n_rows = rows.n_rows, n_centers = centers.n_rows;
  float x[ROWS][PADDED] = {};
  // Distances compare as unsigned integers, which puts infinity and NaN last.
  unsigned best[ROWS], second[ROWS];
  int label[ROWS];
  Rows<T> own = rows;  // its row 0 is the next to load
  own.data = rows.address(first_row, 0);
#pragma unroll
  for (int r = 0; r < ROWS; ++r, own.data = own.address(THREADS, 0)) {
#pragma unroll
    for (int feature = 0; feature < PADDED; feature += 4) {
      typename Rows<T>::Four four{};
      if (first_row + r * THREADS < n_rows) four = own.four_at(0, feature);
#pragma unroll
      for (int i = 0; i < 4; ++i) x[r][feature + i] = to_screen(frame, four[i], feature + i);
    }
    best[r] = second[r] = ~0u;
    label[r] = 0;
  }

  for (int first_center = 0; first_center < n_centers; first_center += TILE_CENTERS) {
    const int count = min(TILE_CENTERS, n_centers - first_center);
    if (n_centers > TILE_CENTERS) load_tile(tile, centers, first_center, frame);

    unsigned best_before[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) best_before[r] = best[r];
#pragma unroll 4
    for (int place = 0; place < count; ++place) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        float distance = 0;
#pragma unroll
        for (int feature = 0; feature < FEATURES; ++feature) {
          const float difference = x[r][feature] - tile[place][feature];
          distance = fmaf(difference, difference, distance);
        }
        const unsigned key = (__float_as_uint(distance) & ~PLACE_BITS) | place;
        second[r] = min(second[r], max(best[r], key));
        best[r] = min(best[r], key);
      }
    }
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      if (best[r] != best_before[r]) label[r] = first_center + (best[r] & PLACE_BITS);
    }
  }

  unsigned doubtful = 0;  // a bit per row
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    float limit = __uint_as_float(best[r]) * (1 + RELATIVE_DOUBT) + FEATURES * UNDERFLOW_ALLOWANCE;
    if constexpr (IS_NARROWED<T>) {
#pragma unroll
      for (int f = 0; f < FEATURES; ++f) limit = fmaf(x[r][f] * NARROWING_DOUBT, x[r][f], limit);
    }
    const int row = first_row + r * THREADS;
    const bool is_sure = limit < infinity() && second[r] > __float_as_uint(limit);
    if (row < n_rows && is_sure) labels.set(row, label[r]);
    if (row < n_rows && !is_sure) doubtful |= 1u << r;
  }

  // The warp settles its doubtful rows together, one after another.
  while (const unsigned doubters = __ballot_sync(WHOLE_WARP, doubtful != 0)) {
    const int doubter = __ffs(doubters) - 1;
    const int row = __shfl_sync(WHOLE_WARP, first_row + (__ffs(doubtful) - 1) * THREADS, doubter);
    Nearest nearest;
    for (int center = lane_id(); center < n_centers; center += WARP_SIZE) {
      nearest.offer(exact_distance(rows, row, centers, center), center);
    }
    const int center = nearest.among_lanes<WARP_SIZE>();
    if (lane_id() == doubter) {
      labels.set(row, center);
      doubtful &= doubtful - 1;
    }
  }
}

// FEATURES is at least rows.n_features. Each thread labels ROWS rows at a time.
template <typename T, int FEATURES, int ROWS>
__global__ void __launch_bounds__(THREADS, FEATURES <= 4 ? 4 : 3)
assign_narrow(Rows<T> any_rows, Rows<T> centers, Frame<T> frame, Labels labels,
              const Progress* progress) {
  static_assert(FEATURES <= 32, "RELATIVE_DOUBT covers sums of up to 32 terms");
  __shared__ __align__(16) float tile[TILE_CENTERS][(FEATURES + 3) / 4 * 4];
  if (is_frozen(progress)) return;
  const Rows<T> rows = any_rows.template with_features<FEATURES>();
  if (centers.n_rows <= TILE_CENTERS) load_tile(tile, centers, 0, frame);

  const int n_rows = rows.n_rows, stride = gridDim.x * THREADS * ROWS;
  for (int first = blockIdx.x * THREADS * ROWS; first < n_rows; first += stride) {
    if (const int ahead = first + stride + threadIdx.x * ROWS; ahead < n_rows) {
      prefetch(rows.address(ahead, 0));
    }
    label_rows<FEATURES, ROWS>(rows, first + threadIdx.x, centers, frame, tile, labels);
  }
}
