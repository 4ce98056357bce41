// Finds the moves in a shard of the rows and sorts them by cluster, in shared memory.
#pragma once

#include "accumulate/moves.cuh"

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / WARP_SIZE;
constexpr int ROWS_PER_THREAD = 6;
constexpr int LARGEST_CHUNK = THREADS * ROWS_PER_THREAD;
// Clusters that share a bucket are not told apart by the sort, and just make shorter runs.
constexpr int BUCKETS = 1024;

struct Clusters {
  int first, count;

  // False for the label before the first sweep.
  __device__ bool holds(int label) const { return unsigned(label - first) < unsigned(count); }
};

// Every n_shards-th chunk of the rows, from chunk `number` on.
struct Shard {
  Labels labels, previous;
  int n_rows, chunk_rows, stride;
  int next_row;

  __device__ Shard(Labels labels, Labels previous, int n_rows, int chunk_rows, int number,
                   int n_shards)
      : labels(labels),
        previous(previous),
        n_rows(n_rows),
        chunk_rows(chunk_rows),
        stride(n_shards * chunk_rows),
        next_row(number * chunk_rows) {}

  // Reads this thread's rows of the next chunk, as joined, left, joined, left and so on.
  template <typename Label>
  __device__ void read(int (&found)[2 * ROWS_PER_THREAD]) const {
    const int end = min(next_row + chunk_rows, n_rows);
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
      const int row = next_row + threadIdx.x + i * THREADS;
      found[2 * i] = row < end ? labels.as<Label>(row) : -1;
      found[2 * i + 1] = row < end ? previous.as<Label>(row) : -1;
    }
    constexpr int CACHE_LINE = 128 / sizeof(Label);
    if (const int ahead = next_row + stride + threadIdx.x / 2 * CACHE_LINE;
        ahead < min(end + stride, n_rows)) {
      prefetch((threadIdx.x % 2 ? previous : labels).address(ahead));
    }
  }

  __device__ bool is_done() const { return next_row >= n_rows; }
};

// Entries for some of the clusters, by bucket.
struct SortedEntries {
  static constexpr int CAPACITY = 2 * LARGEST_CHUNK;
  unsigned entries[CAPACITY];
  int clusters[CAPACITY];
  int ends[BUCKETS];
  // One counter per chunk, in rotation: one is raised, one read and one cleared at a time.
  int claimed[3];

  // Takes as many chunks as there is room for, so runs stay long when few rows move, but none
  // once there are `enough` entries. Returns how many there are.
  __device__ int fill(Shard& shard, Clusters wanted, int enough = CAPACITY) {
    constexpr int OWN = BUCKETS / THREADS;
    int* own = ends + threadIdx.x * OWN;
    __syncthreads();  // warps may still be reading the previous entries
    for (int i = 0; i < OWN; ++i) own[i] = 0;
    if (threadIdx.x < 3) claimed[threadIdx.x] = 0;
    __syncthreads();
    const int n_entries = gather(shard, wanted, enough);
    if (n_entries == 0) return 0;

    // The sort is in place, by way of registers. Left undefined, they would be held between calls.
    constexpr int HELD = CAPACITY / THREADS;
    unsigned held_entries[HELD] = {};
    int held_clusters[HELD] = {};
#pragma unroll
    for (int i = 0; i < HELD; ++i) {
      if (threadIdx.x + i * THREADS >= n_entries) break;
      held_entries[i] = entries[threadIdx.x + i * THREADS];
      held_clusters[i] = clusters[threadIdx.x + i * THREADS];
      atomicAdd(&end_of(held_clusters[i]), 1);
    }
    __syncthreads();
    int own_count = 0;
    for (int i = 0; i < OWN; ++i) own_count += own[i];
    int before = running_sum_across_block(own_count).before;
    for (int i = 0; i < OWN; ++i) {
      const int count = own[i];
      own[i] = before;
      before += count;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < HELD; ++i) {
      if (threadIdx.x + i * THREADS >= n_entries) break;
      const int position = atomicAdd(&end_of(held_clusters[i]), 1);
      entries[position] = held_entries[i];
      clusters[position] = held_clusters[i];
    }
    __syncthreads();
    return n_entries;
  }

  __device__ int& end_of(int cluster) { return ends[unsigned(cluster) % BUCKETS]; }

  __device__ int gather(Shard& shard, Clusters wanted, int enough) {
    int n_entries = 0;
    for (int counter = 0; !shard.is_done() && n_entries < enough;
         counter = counter == 2 ? 0 : counter + 1) {
      const int first_row = shard.next_row + threadIdx.x;
      int labels[2 * ROWS_PER_THREAD];
      shard.labels.are_bytes ? shard.read<unsigned char>(labels) : shard.read<int>(labels);
      unsigned found = 0;
#pragma unroll
      for (int i = 0; i < 2 * ROWS_PER_THREAD; ++i) {
        found |= unsigned(labels[i] != labels[i ^ 1] && wanted.holds(labels[i])) << i;
      }
      if (found != 0) {
        int position = n_entries + atomicAdd(claimed + counter, __popc(found));
        if (position + __popc(found) > CAPACITY) found = 0;
#pragma unroll
        for (int i = 0; i < 2 * ROWS_PER_THREAD; ++i) {
          if ((found >> i & 1) == 0) continue;
          entries[position] = make_entry(first_row + i / 2 * THREADS, i % 2);
          clusters[position++] = labels[i];
        }
      }
      __syncthreads();
      const int count = claimed[counter];
      if (threadIdx.x == 0) claimed[counter == 0 ? 2 : counter - 1] = 0;
      if (n_entries + count > CAPACITY) break;  // this chunk waits for the next call
      n_entries += count;
      shard.next_row += shard.stride;
      if (n_entries + count > CAPACITY) break;  // the next one would hardly fit
    }
    return n_entries;
  }

  // Shares the entries out among the warps, and has each call visit(cluster, start, end, share_end)
  // for its runs. With WHOLE_BUCKETS no two warps get the same cluster, at the price of uneven
  // shares.
  template <bool WHOLE_BUCKETS, typename Visit>
  __device__ void for_each_run(int n_entries, Visit visit) {
    const auto share_start = [&](int warp) {
      const int even = n_entries * warp / WARPS;
      return WHOLE_BUCKETS && even > 0 ? end_of(clusters[even - 1]) : even;
    };
    const int share_end = share_start(warp_id() + 1);
    for (int start = share_start(warp_id()), end; start < share_end; start = end) {
      const int cluster = clusters[start];
      unsigned others = 0;
      for (end = start; others == 0; end += others == 0 ? WARP_SIZE : __ffs(others) - 1) {
        const int position = end + lane_id();
        others = __ballot_sync(WHOLE_WARP, position >= share_end || clusters[position] != cluster);
      }
      visit(cluster, start, end, share_end);
    }
  }
};
