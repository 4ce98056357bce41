// Labels rows of few features: float32 direct differences in registers, and the exact distance
// for a row whose two nearest centres are too close to call. docs/exactness.md has the bound.
#include "assign/labels.cuh"
#include "distances/direct.cuh"
#include "runtime/progress.cuh"

constexpr int THREADS = 256;
// A centre's place in its tile replaces the last bits of its distance, so one minimum finds both.
constexpr int TILE_CENTERS = 64;
constexpr unsigned PLACE_BITS = TILE_CENTERS - 1;

// Rounding in the sums, the lost last bits, and a share of the rounding of float64 input.
constexpr float RELATIVE_ERROR = 0x1p-14f;
// The rest of the rounding of float64 input, as a fraction of the row's squared norm.
constexpr float NARROWING_ERROR = 0x1p-27f;

// float32 input is only scaled, which is exact. float64 is centred so as to lose less. Bytes are
// too small to need that, which spares most cards their slow float64.
template <typename Element, typename T>
__device__ float to_screen(const Scaling<T>& scaling, T value, int feature) {
  const bool centred =
      IS_DOUBLE<Element> && !IS_BYTE<Element> && feature < scaling.origin.n_features;
  return scaling.place(value, centred ? scaling.origin.at(0, feature) : T(0));
}

// Centres are taken in pairs. An odd one gets a partner at infinity.
template <typename Element, typename T, int PADDED>
__device__ void load_tile(float (&tile)[TILE_CENTERS][PADDED], const Rows<T>& centers,
                          int first_center, const Scaling<T>& scaling) {
  const int count = min(TILE_CENTERS, int(centers.n_rows) - first_center);
  __syncthreads();  // the previous tile is still being read
#pragma unroll 1
  for (int cell = threadIdx.x; cell < (count + count % 2) * PADDED; cell += THREADS) {
    const int place = cell / PADDED, feature = cell % PADDED;
    const bool exists = place < count && feature < centers.n_features;
    const T value = exists ? centers.at(first_center + place, feature) : T(0);
    tile[place][feature] = place < count ? to_screen<Element>(scaling, value, feature) : infinity();
  }
  __syncthreads();
}

// Loads `first_row` and every THREADS-th row after it. If ALL_EXIST, none needs a test.
template <bool ALL_EXIST, typename Element, int ROWS, int PADDED>
__device__ void load_rows(float (&x)[ROWS][PADDED], Rows<Element> rows, int first_row,
                          const ScalingFor<Element>& scaling) {
  rows.skip(first_row);  // row 0 is always the next to load
#pragma unroll
  for (int r = 0; r < ROWS; ++r, rows.skip(THREADS)) {
#pragma unroll
    for (int feature = 0; feature < PADDED; feature += 4) {
      const bool exists = ALL_EXIST || first_row + r * THREADS < int(rows.n_rows);
      if constexpr (IS_BYTE<Element>) {
        typename Rows<Element>::StoredFour four{};
        if (exists) four = rows.load_four(0, feature);
#pragma unroll
        for (int i = 0; i < 4; ++i) x[r][feature + i] = four[i] * float(scaling.scale);
      } else {
        typename Rows<Element>::Four four{};
        if (exists) four = rows.four_at(0, feature);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          x[r][feature + i] = to_screen<Element>(scaling, four[i], feature + i);
      }
    }
  }
}

// A squared distance whose last bits are the centre's place. Keys compare as unsigned integers,
// which puts infinity and NaN last.
template <int FEATURES>
__device__ unsigned key_of(const float* x, const float* center, int place) {
  float distance = 0;
#pragma unroll
  for (int feature = 0; feature < FEATURES; ++feature) {
    const float difference = x[feature] - center[feature];
    distance = fmaf(difference, difference, distance);
  }
  return (__float_as_uint(distance) & ~PLACE_BITS) | place;
}

// Labels `first_row` and every THREADS-th row after it, ROWS in all. The fast path needs all
// to exist, and the centres to fit in one tile.
template <bool IS_FAST, int FEATURES, int ROWS, typename Element, int PADDED>
__device__ void label_rows(const Rows<Element>& rows, int first_row, const Points<Element>& centers,
                           const ScalingFor<Element>& scaling, float (&tile)[TILE_CENTERS][PADDED],
                           Labels labels, Progress* bad_input) {
  const int n_rows = rows.n_rows, n_centers = centers.n_rows;
  float x[ROWS][PADDED];
  load_rows<IS_FAST>(x, rows, first_row, scaling);
  unsigned best[ROWS], second[ROWS];
  int label[ROWS] = {};
#pragma unroll
  for (int r = 0; r < ROWS; ++r) best[r] = second[r] = ~0u;

  for (int first_center = 0; first_center < (IS_FAST ? 1 : n_centers);
       first_center += TILE_CENTERS) {
    const int count = min(TILE_CENTERS, n_centers - first_center);
    if (!IS_FAST && n_centers > TILE_CENTERS)
      load_tile<Element>(tile, centers, first_center, scaling);

    unsigned best_before[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) best_before[r] = best[r];
#pragma unroll(FEATURES < 32 ? 2 : 1)
    for (int place = 0; place < count; place += 2) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        const unsigned even = key_of<FEATURES>(x[r], tile[place], place),
                       odd = key_of<FEATURES>(x[r], tile[place + 1], place + 1);
        const unsigned nearer = min(even, odd);
        second[r] = min(second[r], min(max(even, odd), max(best[r], nearer)));
        best[r] = min(best[r], nearer);
      }
    }
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      if (IS_FAST || best[r] != best_before[r]) label[r] = first_center + (best[r] & PLACE_BITS);
    }
  }

  unsigned ambiguous = 0;  // a bit per row
  unsigned worst = 0;
  const Labels own_labels = labels.from(first_row);
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    float limit = __uint_as_float(best[r]) * (1 + RELATIVE_ERROR) + FEATURES * UNDERFLOW_ALLOWANCE;
    if constexpr (IS_DOUBLE<Element>) {
#pragma unroll
      for (int f = 0; f < FEATURES; ++f) limit = fmaf(x[r][f] * NARROWING_ERROR, x[r][f], limit);
    }
    if (!IS_FAST && first_row + r * THREADS >= n_rows) break;
    own_labels.set(r * THREADS, label[r]);
    worst = max(worst, best[r]);
    ambiguous |= unsigned(!(limit < infinity() && second[r] > __float_as_uint(limit))) << r;
  }

  // The warp settles its ambiguous rows together, one after another.
  while (const unsigned ambiguous_lanes = __ballot_sync(WHOLE_WARP, ambiguous != 0)) {
    if (bad_input != nullptr && __any_sync(WHOLE_WARP, worst >= __float_as_uint(infinity()))) {
      return flag_bad_input(bad_input);
    }
    const int lane = __ffs(ambiguous_lanes) - 1;
    const int row = __shfl_sync(WHOLE_WARP, first_row + (__ffs(ambiguous) - 1) * THREADS, lane);
    Nearest nearest;
#pragma unroll 1
    for (int center = lane_id(); center < n_centers; center += WARP_SIZE) {
      nearest.offer(exact_distance(rows, row, centers, center), center);
    }
    const int center = nearest.among_lanes<WARP_SIZE>();
    if (lane_id() == lane) {
      labels.set(row, center);
      ambiguous &= ambiguous - 1;
    }
  }
}

__device__ constexpr int resident_labellers(int features) {
  if (features <= 4) return 4;
  return IS_BLACKWELL && features == 32 ? 2 : 3;
}

// FEATURES is at least rows.n_features. Each thread labels ROWS rows at a time. Given `bad_input`,
// a row at no finite distance from any centre sets it.
template <typename Element, int FEATURES, int ROWS>
__device__ void assign_narrow(Block<THREADS, resident_labellers(FEATURES)> block,
                              Rows<Element> any_rows, Points<Element> centers,
                              ScalingFor<Element> scaling, Labels labels, const Progress* progress,
                              Progress* bad_input) {
  static_assert(FEATURES <= 32, "RELATIVE_ERROR covers sums of up to 32 terms");
  __shared__ __align__(16) float tile[TILE_CENTERS][(FEATURES + 3) / 4 * 4];
  if (has_stopped(progress)) return;
  const Rows<Element> rows = any_rows.template with_features<FEATURES>();
  if (centers.n_rows <= TILE_CENTERS) load_tile<Element>(tile, centers, 0, scaling);

  const int n_rows = rows.n_rows, stride = block.grid.x * THREADS * ROWS;
  int first = block.x * THREADS * ROWS;
  const auto prefetch_next = [&](const Rows<Element>& known) {
    const int ahead = first + stride + threadIdx.x * ROWS;
    if (ahead < n_rows) prefetch(known.address(ahead, 0));
  };
  // With so few features, finding a row costs as much as several centres, unless strides are known.
  if (FEATURES <= 4 && rows.is_packed() && centers.n_rows <= TILE_CENTERS) {
    const Rows<Element> packed = rows.as_packed();
    for (; first + THREADS * ROWS <= n_rows; first += stride) {
      prefetch_next(packed);
      label_rows<true, FEATURES, ROWS>(packed, first + threadIdx.x, centers, scaling, tile, labels,
                                       bad_input);
    }
  }
  for (; first < n_rows; first += stride) {
    prefetch_next(rows);
    label_rows<false, FEATURES, ROWS>(rows, first + threadIdx.x, centers, scaling, tile, labels,
                                      bad_input);
  }
}
