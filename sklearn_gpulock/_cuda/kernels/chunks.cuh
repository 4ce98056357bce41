// Finds the moves in a chunk of rows and sorts them by cluster, in shared memory.
#pragma once

#include "moves.cuh"

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / WARP_SIZE;
constexpr int ROWS_PER_THREAD = 16;
constexpr int LARGEST_CHUNK = THREADS * ROWS_PER_THREAD;
// Clusters that share a bucket are not told apart by the sort, and just make shorter runs.
constexpr int BUCKETS = 1024;

struct Clusters {
  int first, count;

  // False for -1, the label before the first sweep.
  __device__ bool holds(int label) const { return unsigned(label - first) < unsigned(count); }
};

// The entries of one chunk for some of the clusters, by bucket.
struct SortedEntries {
  unsigned short entries[2 * LARGEST_CHUNK];
  int ends[BUCKETS];

  // Returns how many there are.
  __device__ int fill(const int* labels, const int* previous, int n_rows, Clusters wanted) {
    unsigned moved = 0;
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
      const int row = min(int(threadIdx.x) + i * THREADS, n_rows - 1);
      const int label = __ldg(labels + row), old = __ldg(previous + row);
      const bool counts = threadIdx.x + i * THREADS < n_rows && label != old;
      moved |= unsigned(counts && (wanted.holds(label) || wanted.holds(old))) << i;
    }
    // The barrier also keeps the previous chunk's entries until every warp is done with them.
    if (!__syncthreads_or(moved != 0)) return 0;

    const auto for_each_entry = [&](auto visit) {
      for (unsigned left = moved; left != 0; left &= left - 1) {
        const int row = threadIdx.x + (__ffs(left) - 1) * THREADS;
        const int label = __ldg(labels + row), old = __ldg(previous + row);
        if (wanted.holds(label)) visit(ends + label % BUCKETS, make_entry(row, false));
        if (wanted.holds(old)) visit(ends + old % BUCKETS, make_entry(row, true));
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

  // Shares the entries out among the warps, and has each call visit(cluster, start, end) for its
  // runs. With WHOLE_BUCKETS no two warps get the same cluster, at the price of uneven shares.
  template <bool WHOLE_BUCKETS, typename Visit>
  __device__ void for_each_run(const int* labels, const int* previous, int n_entries,
                               Visit visit) const {
    const auto cluster_at = [&](int position) {
      const unsigned entry = entries[position];
      return __ldg((entry % 2 ? previous : labels) + entry / 2);
    };
    const auto share_start = [&](int warp) {
      const int even = n_entries * warp / WARPS;
      return WHOLE_BUCKETS && even > 0 ? ends[cluster_at(even - 1) % BUCKETS] : even;
    };
    const int share_end = share_start(warp_id() + 1);
    for (int start = share_start(warp_id()), end; start < share_end; start = end) {
      const int cluster = cluster_at(start);
      unsigned others = 0;
      for (end = start; others == 0; end += others == 0 ? WARP_SIZE : __ffs(others) - 1) {
        const int position = end + lane_id();
        others = __ballot_sync(WHOLE_WARP, position >= share_end || cluster_at(position) != cluster);
      }
      visit(cluster, start, end);
    }
  }
};
