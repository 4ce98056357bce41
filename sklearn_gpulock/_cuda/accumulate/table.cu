// Carries the rows whose label changed from one cluster's totals to another's.
//
// A block sorts the moves of its shard of the rows by cluster, so that a warp can sum a run of them
// in registers and go through the guard once for the whole run.
#include "accumulate/chunks.cuh"
#include "accumulate/sparse_moves.cuh"
#include "runtime/progress.cuh"

// Totals as [cluster][word][column], and locks as [cluster][locks_per_cluster].
struct Table {
  Word* cells;
  unsigned* locks;
  int n_columns;
  int locks_per_cluster;

  template <typename Guard, int WORDS>
  __device__ Span span(Index cluster, int column) const {
    return {cells + cluster * WORDS * n_columns + column, n_columns,
            locks + cluster * locks_per_cluster +
                (Guard::SHARING == Sharing::LockPerColumn ? column : 0)};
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
  Clusters clusters;
  int first_feature, n_features;
  bool has_weights;  // the slice with the last feature sums the weights too

  Slice() = default;
  __device__ Slice(const Division& division, int all_features, int number) {
    const int across = (all_features + division.slice_features - 1) / division.slice_features;
    clusters.first = number / across * division.slice_clusters;
    first_feature = number % across * division.slice_features;
    clusters.count = min(division.slice_clusters, division.n_clusters - clusters.first);
    n_features = min(division.slice_features, all_features - first_feature);
    has_weights = first_feature + n_features == all_features;
  }
};

// `scope` says where a block adds its runs: a shared table, merged at the end, or the global one.
template <typename Element, int WORDS, typename Guard, Scope scope>
__device__ void accumulate(Block<THREADS, WORDS == 1 && IS_HOPPER ? 3 : 2> block,
                           Moves<Element> moves, Grid grid, Table global_table, Division division,
                           int shared_locks, Progress* progress) {
  using Adder = RunAdder<Element, WORDS>;
  // A turn at a global lock costs more than uneven shares do, so a block takes one per cluster.
  constexpr bool ONE_WARP_PER_CLUSTER =
      Guard::SHARING == Sharing::OneWriter ||
      (scope == Scope::Device && Guard::SHARING != Sharing::Atomic);
  __shared__ SortedEntries sorted;
  __shared__ typename Adder::Staging staging[WARPS];
  if (has_stopped(progress)) return;

  // The sums leave no registers for what the block has in common.
  __shared__ Slice slice;
  __shared__ int shard;
  __shared__ Index copy_start;
  __shared__ bool any_moved;
  if (threadIdx.x == 0) {
    slice = Slice(division, moves.rows.n_features, block.x / division.n_shards);
    shard = block.x % division.n_shards;
    copy_start = Index(shard % division.n_copies) * division.n_clusters;
    any_moved = false;
  }
  __syncthreads();
  const Adder adder{moves, grid, staging[warp_id()], Adder::team_size_for(slice.n_features)};

  Table table = global_table;
  if constexpr (scope == Scope::Block) {
    const int n_cells = slice.clusters.count * WORDS * (slice.n_features + 1);
    Word* cells = reinterpret_cast<Word*>(dynamic_shared_memory());
    table = {cells, reinterpret_cast<unsigned*>(cells + n_cells), slice.n_features + 1,
             shared_locks};
    for (int i = threadIdx.x; i < n_cells; i += THREADS) cells[i] = 0;
    for (int i = threadIdx.x; i < slice.clusters.count * shared_locks; i += THREADS) {
      table.locks[i] = 0;
    }
  }

  Shard rows(moves.labels, moves.previous, moves.rows.n_rows, division.chunk_rows, shard,
             division.n_shards);
  // In column order neighbouring rows share cache lines, so a chunk is summed while they are there.
  const bool is_by_column = moves.rows.is_by_column() && slice.n_features > 8;
  const int window = is_by_column ? 0 : Adder::rows_to_prefetch(slice.n_features);
  while (!rows.is_done()) {
    const int n_entries = sorted.fill(rows, slice.clusters, is_by_column ? 1 : sorted.CAPACITY);
    if (n_entries > 0 && threadIdx.x == 0) any_moved = true;
    int prefetched = 0;
    const auto add_run = [&](int cluster, int start, int end, int share_end) {
      // A short run cannot hide the wait for its own rows, so earlier runs prefetch them.
      if (prefetched < end + window / 2) {
        const int position = max(prefetched, end) + lane_id();
        prefetched = max(prefetched, end) + window;
        if (position < min(prefetched, share_end)) {
          adder.prefetch_rows(sorted.entries[position], slice.first_feature, slice.n_features);
        }
      }
      const auto add = [&](Span addends, int column, int width) {
        const Index table_start = scope == Scope::Block ? -slice.clusters.first : copy_start;
        const Span target = table.span<Guard, WORDS>(table_start + cluster, column);
        Guard::template add<scope, WORDS>(target, addends, width);
      };
      adder.for_each_pass(sorted.entries + start, end - start, slice.first_feature,
                          slice.n_features, add);
    };
    sorted.for_each_run<ONE_WARP_PER_CLUSTER>(n_entries, add_run);
  }
  if (threadIdx.x == 0 && any_moved) atomicExch(&progress->latest_move, progress->n_iter + 1);

  if constexpr (scope == Scope::Block) {
    __syncthreads();  // every warp has finished adding to the shared table
    if (!any_moved) return;
    const int n_columns = slice.n_features + slice.has_weights;
    for (int step = warp_id(); step < slice.clusters.count; step += WARPS) {
      // Blocks that share a copy start at different clusters, so as not to queue for one lock.
      const int cluster = (step + shard / division.n_copies * WARPS) % slice.clusters.count;
      const Span addends = table.span<Guard, WORDS>(cluster, 0);
      Word any_bits = 0;
      for (int i = lane_id(); i < WORDS * table.n_columns; i += WARP_SIZE) {
        any_bits |= addends.cells[i];
      }
      if (!__any_sync(WHOLE_WARP, any_bits != 0)) continue;
      const Index target = copy_start + slice.clusters.first + cluster;
      Guard::template add<Scope::Device, WORDS>(
          global_table.span<Guard, WORDS>(target, slice.first_feature), addends, n_columns);
    }
  }
}
