// The "segmented" strategy: groups all moves by cluster, then sums each cluster's segment. No two
// warps ever add to the same total, so nothing guards the sums.
//
// The kernels run in the order count, place, fill, sum, carry.
#include "accumulate/chunks.cuh"
#include "accumulate/fold.cuh"
#include "accumulate/sparse_moves.cuh"
#include "runtime/progress.cuh"

struct Segments {
  unsigned* entries;
  int* counts;  // [cluster]: raised by counting and lowered back to 0 by filling
  int* starts;  // [cluster + 1]
  // [share][word][column]: a share's part of a segment that began in an earlier share.
  Word* carries;
  int n_clusters;
  int n_shares;

  // Entries are shared evenly among warps, whatever the sizes of the segments.
  __device__ int share_size() const {
    return max(WARP_SIZE, (starts[n_clusters] + n_shares - 1) / n_shares);
  }
};

// Counts the entries of each cluster or, with FILL, puts them in its segment.
template <bool FILL>
__device__ void group_moves(Block<THREADS> block, Labels labels, Labels previous, int n_rows,
                            int chunk_rows, Segments segments, Progress* progress) {
  __shared__ SortedEntries sorted;
  if (has_stopped(progress)) return;
  Shard rows(labels, previous, n_rows, chunk_rows, block.x, block.grid.x);
  while (!rows.is_done()) {
    const int n_entries = sorted.fill(rows, {0, segments.n_clusters});
    if (FILL && n_entries > 0 && threadIdx.x == 0) {
      atomicExch(&progress->latest_move, progress->n_iter + 1);
    }

    sorted.for_each_run<false>(n_entries, [&](int cluster, int start, int end, int /*share_end*/) {
      const int length = end - start;
      int before = 0;
      if (lane_id() == 0) before = atomicAdd(segments.counts + cluster, FILL ? -length : length);
      if constexpr (FILL) {
        const int place = segments.starts[cluster] + __shfl_sync(WHOLE_WARP, before, 0) - length;
        for (int i = lane_id(); i < length; i += WARP_SIZE) {
          segments.entries[place + i] = sorted.entries[start + i];
        }
      }
    });
  }
}

// One block turns the counts into starts.
__device__ void place_segments(Block<> block, Segments segments, const Progress* progress) {
  if (has_stopped(progress)) return;
  int placed = 0;
  for (int first = 0; first <= segments.n_clusters; first += blockDim.x) {
    const int cluster = first + threadIdx.x;
    const RunningSum<int> sum =
        running_sum_across_block(cluster < segments.n_clusters ? segments.counts[cluster] : 0);
    if (cluster <= segments.n_clusters) segments.starts[cluster] = placed + sum.before;
    placed += sum.total;
  }
}

// A warp per share. The share in which a segment begins is the one writer of its totals.
//
// RunAdder picks the kind of sum by size. A segment with no more entries than the warp has teams
// is summed by its tree alone. In a longer one, each team first sums its entries in sequence.
template <typename Element, int WORDS>
__device__ void sum_segments(Block<THREADS, WORDS == 1 && !IS_DOUBLE<Element> ? 3 : 2> block,
                             Moves<Element> moves, Grid grid, Segments segments, Word* totals,
                             const Progress* progress) {
  using Adder = RunAdder<Element, WORDS>;
  __shared__ typename Adder::Staging staging[WARPS];
  if (has_stopped(progress)) return;
  const int n_features = moves.rows.n_features, n_columns = n_features + 1;
  const Adder adder{moves, grid, staging[warp_id()], Adder::team_size_for(n_features)};
  const int share = block.x * WARPS + warp_id(), size = segments.share_size();
  const int share_end = min((share + 1) * size, segments.starts[segments.n_clusters]);

  for (int start = share * size, end; start < share_end; start = end) {
    const unsigned entry = segments.entries[start];
    const int cluster = entry % 2 ? moves.previous.at(entry / 2) : moves.labels.at(entry / 2);
    end = min(segments.starts[cluster + 1], share_end);
    Word* target = start == segments.starts[cluster]
                       ? totals + Index(cluster) * WORDS * n_columns
                       : segments.carries + Index(share) * WORDS * n_columns;
    adder.for_each_pass(segments.entries + start, end - start, 0, n_features,
                        [&](Span addends, int column, int width) {
                          Unguarded::add<Scope::Device, WORDS>(
                              {target + column, n_columns, nullptr}, addends, width);
                        });
  }
}

// Adds each segment's carries to its totals, and clears them. A block per cluster and 32 cells.
__device__ void add_carries(Block<FOLD_WARPS * WARP_SIZE> block, Segments segments, Word* totals,
                            int n_cells, const Progress* progress) {
  if (has_stopped(progress)) return;
  const int strips = (n_cells + WARP_SIZE - 1) / WARP_SIZE, cluster = block.x / strips;
  const int size = segments.share_size();
  const int first = segments.starts[cluster] / size + 1;
  const int end = (segments.starts[cluster + 1] + size - 1) / size;
  if (first >= end) return;
  fold_strip(totals + Index(cluster) * n_cells, segments.carries + Index(first) * n_cells,
             end - first, n_cells, block.x % strips);
}
