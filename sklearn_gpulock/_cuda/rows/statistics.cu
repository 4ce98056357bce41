// Looks at the data before a fit: copies chosen rows, and summarises each feature in one pass.
#include "rows/rows.cuh"
#include "runtime/ptx.cuh"
#include "runtime/warp.cuh"

constexpr int THREADS = 256;

// A block per chosen row.
template <typename Element>
__device__ void take_rows(Block<> block, Rows<Element> rows, const Index* chosen,
                          RealOf<Element>* taken) {
  for (int feature = threadIdx.x; feature < rows.n_features; feature += blockDim.x) {
    taken[Index(block.x) * rows.n_features + feature] = rows.at(chosen[block.x], feature);
  }
}

// FeatureSummary in _core/statistics.py, with magnitudes as their bits.
struct Summary {
  long long largest, smallest;
  double deviation, squared_deviation;

  __device__ static Summary of_nothing() { return {0, __double_as_longlong(infinity()), 0, 0}; }

  __device__ void include(const Summary& other) {
    largest = max(largest, other.largest);
    smallest = min(smallest, other.smallest);
    deviation += other.deviation;
    squared_deviation += other.squared_deviation;
  }
};

// One thread's part of a Summary, with magnitudes in as few bits as T has.
template <typename T, typename Bits>
struct Summarizer {
  Bits largest = 0, below_smallest = ~Bits(0);  // one less, so that a 0 wraps round to the end
  double deviation = 0, squared_deviation = 0;

  __device__ void include(T value, double origin) {
    const Bits magnitude = reinterpret_cast<const Bits&>(value) & ~Bits(0) / 2;
    largest = max(largest, magnitude);
    below_smallest = min(below_smallest, magnitude - 1);
    const double gap = widen(value) - origin;
    deviation += gap;
    squared_deviation += gap * gap;
  }

  __device__ Summary summary() const {
    const auto widened = [](Bits bits) {
      return magnitude_of(widen(reinterpret_cast<const T&>(bits)));
    };
    Summary result = Summary::of_nothing();
    const long long smallest =
        below_smallest + 1 == 0 ? result.smallest : widened(below_smallest + 1);
    result.include({widened(largest), smallest, deviation, squared_deviation});
    return result;
  }
};

__device__ Summarizer<float, unsigned> summarizer_for(float) { return {}; }
__device__ Summarizer<double, unsigned long long> summarizer_for(double) { return {}; }

// Each thread stays with one feature. A block covers `width` features of several rows at a time,
// and writes its part of [shard][feature].
template <typename Element>
__device__ void summarize_shards(Block<THREADS, 4> block, Rows<Element> rows, const double* origin,
                                 int width, Summary* parts) {
  using T = RealOf<Element>;
  __shared__ Summary of_thread[THREADS];
  const int height = THREADS / width, line = threadIdx.x / width;
  const int feature = block.x * width + threadIdx.x % width;
  const bool exists = line < height && feature < rows.n_features;

  auto own = summarizer_for(T());
  if (exists) {
    using Stored = typename Rows<Element>::Stored;
    constexpr int BATCH = sizeof(Stored) > 4 ? 8 : 16;  // loads in flight
    const double middle = origin[feature];
    const Index stride = Index(block.grid.y) * height;
    Index row = Index(block.y) * height + line;
    const Stored* next = rows.address(row, feature);
    for (; row + (BATCH - 1) * stride < rows.n_rows; row += BATCH * stride) {
      Stored values[BATCH];
#pragma unroll
      for (Stored& value : values) {
        value = __ldg(next);
        next += stride * rows.row_stride;
      }
#pragma unroll
      for (int i = 0; i < BATCH; ++i) own.include(rows.read(values[i], row + i * stride), middle);
    }
    for (; row < rows.n_rows; row += stride) own.include(rows.at(row, feature), middle);
  }
  Summary summary = own.summary();
  of_thread[threadIdx.x] = summary;
  __syncthreads();
  if (!exists || line > 0) return;
  for (int other = 1; other < height; ++other) {
    summary.include(of_thread[threadIdx.x + other * width]);
  }
  parts[Index(block.y) * rows.n_features + feature] = summary;
}

// A block per feature.
__device__ void join_summaries(Block<> block, const Summary* parts, int n_shards,
                               Summary* summaries) {
  Summary own = Summary::of_nothing();
  for (int shard = threadIdx.x; shard < n_shards; shard += blockDim.x) {
    own.include(parts[Index(shard) * block.grid.x + block.x]);
  }
  const Summary all{across_block(own.largest, Largest()), across_block(own.smallest, Least()),
                    across_block(own.deviation, Sum()), across_block(own.squared_deviation, Sum())};
  if (threadIdx.x == 0) summaries[block.x] = all;
}

// Raises `max_abs` to the largest magnitude of adjacent, aligned values; NaN if one is not finite.
template <typename Element, typename Stored = typename Rows<Element>::Stored>
__device__ void find_max_abs(Block<THREADS> block, const Stored* values, Index n_values,
                             long long* max_abs) {
  using T = RealOf<Element>;
  using Four = FourOf<Stored>;
  const Index first = Index(block.x) * THREADS + threadIdx.x, n_fours = n_values / 4;
  T largest = 0, poison = 0;  // a maximum would ignore NaN
  const auto include = [&](Stored stored) {
    const T value = Format<Element>::read(stored);
    largest = max(largest, fabs(value));
    poison += 0 * value;
  };
#pragma unroll 4
  for (Index i = first; i < n_fours; i += Index(block.grid.x) * THREADS) {
    const Four four = reinterpret_cast<const Four*>(values)[i];
    for (const Stored stored : four.values) include(stored);
  }
  if (4 * n_fours + first < n_values) include(values[4 * n_fours + first]);
  const long long of_block = across_block(magnitude_of(widen(largest + poison)), Largest());
  if (threadIdx.x == 0) atomicMax(max_abs, of_block);
}
