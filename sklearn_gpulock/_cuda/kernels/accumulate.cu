// Carries the rows whose label changed from one cluster's totals to another's.
//
// A block sorts the moves of a chunk of rows by cluster, so that a warp can sum a run of them in
// registers and go through the guard once for the whole run.
#include "moves.cuh"
#include "progress.cuh"

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / WARP_SIZE;
constexpr int ROWS_PER_THREAD = 16;
constexpr int LARGEST_CHUNK = THREADS * ROWS_PER_THREAD;
// Clusters that share a bucket are not told apart by the sort, and just make shorter runs.
constexpr int BUCKETS = 1024;

// Totals as [cluster][word][column], and locks as [cluster][locks_per_cluster].
struct Table {
  Word* cells;
  unsigned* locks;
  int n_columns;
  int locks_per_cluster;

  template <typename Guard, int WORDS>
  __device__ Span span(Index cluster, int column) const {
    return {cells + cluster * WORDS * n_columns + column, n_columns,
            locks + cluster * locks_per_cluster + (Guard::LOCKS_COLUMNS ? column : 0)};
  }
};

// Blocks form a grid of shards of rows by slices of the table. A table in global memory is one
// slice; one in shared memory is as many as it takes.
struct Division {
  int n_clusters;
  int slice_clusters;
  int slice_features;
  int n_shards;
  int chunk_rows;
  int n_copies;  // of the global table: shard s adds to copy s % n_copies
};

struct Slice {
  int first_cluster, n_clusters;
  int first_feature, n_features;
  bool has_weights;  // the slice with the last feature sums the weights too

  __device__ Slice(const Division& division, int all_features, int number) {
    const int across = (all_features + division.slice_features - 1) / division.slice_features;
    first_cluster = number / across * division.slice_clusters;
    first_feature = number % across * division.slice_features;
    n_clusters = min(division.slice_clusters, division.n_clusters - first_cluster);
    n_features = min(division.slice_features, all_features - first_feature);
    has_weights = first_feature + n_features == all_features;
  }

  __device__ bool holds(int label) const { return unsigned(label - first_cluster) < n_clusters; }
};

// The entries of one chunk that fall in one slice, by bucket.
struct SortedEntries {
  unsigned short entries[2 * LARGEST_CHUNK];
  int ends[BUCKETS];

  // Returns how many there are.
  __device__ int fill(const int* labels, const int* previous, int n_rows, const Slice& slice) {
    unsigned moved = 0;
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
      const int row = min(int(threadIdx.x) + i * THREADS, n_rows - 1);
      const int label = __ldg(labels + row), old = __ldg(previous + row);
      const bool counts = threadIdx.x + i * THREADS < n_rows && label != old;
      moved |= unsigned(counts && (slice.holds(label) || slice.holds(old))) << i;
    }
    // The barrier also keeps the previous chunk's entries until every warp is done with them.
    if (!__syncthreads_or(moved != 0)) return 0;

    const auto for_each_entry = [&](auto visit) {
      for (unsigned left = moved; left != 0; left &= left - 1) {
        const int row = threadIdx.x + (__ffs(left) - 1) * THREADS;
        const int label = __ldg(labels + row), old = __ldg(previous + row);
        if (slice.holds(label)) visit(ends + label % BUCKETS, make_entry(row, false));
        if (slice.holds(old)) visit(ends + old % BUCKETS, make_entry(row, true));
      }
    };
    constexpr int OWN = BUCKETS / THREADS;
    int* own = ends + threadIdx.x * OWN;
    for (int i = 0; i < OWN; ++i) own[i] = 0;
    __syncthreads();
    for_each_entry([](int* count, unsigned) { atomicAdd(count, 1); });
    __syncthreads();

    int own_count = 0;
    for (int i = 0; i < OWN; ++i) own_count += own[i];
    RunningSum<int> sum = running_sum_across_block(own_count);
    for (int i = 0; i < OWN; ++i) {
      const int count = own[i];
      own[i] = sum.before;
      sum.before += count;
    }
    __syncthreads();
    for_each_entry([&](int* cursor, unsigned entry) { entries[atomicAdd(cursor, 1)] = entry; });
    __syncthreads();
    return sum.total;
  }
};

// With OWNED, no two warps of a block ever work on one cluster at the same time.
template <typename T, int WORDS, typename Guard, Scope scope, bool OWNED>
__global__ void __launch_bounds__(THREADS, WORDS == 1 ? 4 : 2)
accumulate(Moves<T> moves, Grid grid, Table global_table, Division division, int shared_locks,
           Progress* progress) {
  using Adder = RunAdder<T, WORDS>;
  __shared__ SortedEntries sorted;
  __shared__ typename Adder::Staging staging[WARPS];
  if (is_frozen(progress)) return;

  const int shard = blockIdx.x % division.n_shards;
  const Slice slice(division, moves.rows.n_features, blockIdx.x / division.n_shards);
  const Index copy_start = Index(shard % division.n_copies) * division.n_clusters;
  const Adder adder{moves, grid, staging[warp_id()], Adder::team_size_for(slice.n_features)};

  Table table = global_table;
  if constexpr (scope == Scope::Block) {
    const int n_cells = slice.n_clusters * WORDS * (slice.n_features + 1);
    Word* cells = reinterpret_cast<Word*>(dynamic_shared_memory());
    table = {cells, reinterpret_cast<unsigned*>(cells + n_cells), slice.n_features + 1, shared_locks};
    for (int i = threadIdx.x; i < n_cells; i += THREADS) cells[i] = 0;
    for (int i = threadIdx.x; i < slice.n_clusters * shared_locks; i += THREADS) table.locks[i] = 0;
  }
  const Index table_start = scope == Scope::Block ? -slice.first_cluster : copy_start;

  bool any_moved = false;
  for (Index base = Index(shard) * division.chunk_rows; base < moves.rows.n_rows;
       base += Index(division.n_shards) * division.chunk_rows) {
    const int *labels = moves.labels + base, *previous = moves.previous + base;
    const int n_rows = min(Index(division.chunk_rows), moves.rows.n_rows - base);
    const int n_entries = sorted.fill(labels, previous, n_rows, slice);
    if (n_entries == 0) continue;
    any_moved = true;

    const auto cluster_at = [&](int position) {
      const unsigned entry = sorted.entries[position];
      return __ldg((entry % 2 ? previous : labels) + entry / 2);
    };
    const auto share_start = [&](int warp) {
      const int even = n_entries * warp / WARPS;
      return OWNED && even > 0 ? sorted.ends[cluster_at(even - 1) % BUCKETS] : even;
    };
    const int share_end = share_start(warp_id() + 1);
    for (int start = share_start(warp_id()), end; start < share_end; start = end) {
      const int cluster = cluster_at(start);
      unsigned others = 0;
      for (end = start; others == 0; end += others == 0 ? WARP_SIZE : __ffs(others) - 1) {
        const int position = end + lane_id();
        others = __ballot_sync(WHOLE_WARP, position >= share_end || cluster_at(position) != cluster);
      }
      for (int column = 0; column < slice.n_features; column += Adder::PASS_FEATURES) {
        const int width = min(Adder::PASS_FEATURES, slice.n_features - column);
        const Span addends = adder.sum(sorted.entries + start, end - start, base,
                                       slice.first_feature + column, width);
        Guard::template add<scope, WORDS>(table.span<Guard, WORDS>(table_start + cluster, column),
                                          addends, width + (column + width == slice.n_features));
      }
    }
  }
  if (!any_moved) return;
  if (threadIdx.x == 0) atomicExch(&progress->latest_move, progress->n_iter + 1);

  if constexpr (scope == Scope::Block) {
    __syncthreads();  // every warp has finished adding to the shared table
    const int n_columns = slice.n_features + slice.has_weights;
    for (int turn = warp_id(); turn < slice.n_clusters; turn += WARPS) {
      // Blocks that share a copy start at different clusters, so as not to queue for one lock.
      const int cluster = (turn + shard / division.n_copies * WARPS) % slice.n_clusters;
      const Span addends = table.span<Guard, WORDS>(cluster, 0);
      Word any_bits = 0;
      for (int i = lane_id(); i < WORDS * table.n_columns; i += WARP_SIZE) any_bits |= addends.cells[i];
      if (!__any_sync(WHOLE_WARP, any_bits != 0)) continue;
      const Index target = copy_start + slice.first_cluster + cluster;
      Guard::template add<Scope::Device, WORDS>(
          global_table.span<Guard, WORDS>(target, slice.first_feature), addends, n_columns);
    }
  }
}
