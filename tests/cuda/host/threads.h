// CUDA's threads on a Linux CPU: an OS thread each, with barriers, shuffles and votes.
//
// ThreadSanitizer finds a race only between accesses that nothing orders, so nothing in here may
// order more than CUDA does. That rules out std::barrier and std::atomic::wait.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

struct ThreadCoordinate {
  unsigned x;
};
inline thread_local ThreadCoordinate threadIdx, blockIdx, blockDim;

namespace host {

constexpr unsigned LANES = 32;

inline void require(bool holds, const char* complaint) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", complaint);
  std::_Exit(1);
}

struct Barrier {
  unsigned n_arrived = 0, n_meetings = 0;
  unsigned publications[2] = {};

  // Meetings alternate between two sets of storage, because a fast thread can be at the next
  // meeting, though no further, before a slow one has left this one.
  unsigned parity() const { return __atomic_load_n(&n_meetings, __ATOMIC_RELAXED) % 2; }

  // Orders nothing in the eyes of ThreadSanitizer, which ignores fences and futexes.
  void meet(unsigned n_threads) {
    const unsigned meeting = __atomic_load_n(&n_meetings, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (__atomic_add_fetch(&n_arrived, 1, __ATOMIC_RELAXED) == n_threads) {
      __atomic_store_n(&n_arrived, 0, __ATOMIC_RELAXED);
      __atomic_thread_fence(__ATOMIC_SEQ_CST);
      __atomic_store_n(&n_meetings, meeting + 1, __ATOMIC_RELAXED);
      syscall(SYS_futex, &n_meetings, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
    while (__atomic_load_n(&n_meetings, __ATOMIC_RELAXED) == meeting) {
      syscall(SYS_futex, &n_meetings, FUTEX_WAIT_PRIVATE, meeting, nullptr);
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
  }

  void meet_and_order_memory(unsigned n_threads) {
    unsigned* publication = &publications[parity()];
    __atomic_fetch_add(publication, 1, __ATOMIC_RELEASE);
    meet(n_threads);
    __atomic_load_n(publication, __ATOMIC_ACQUIRE);
  }
};

struct Warp {
  Barrier barrier;
  unsigned long long offers[2][LANES] = {};

  // Every lane offers a value, and gets the row of all 32 offers to read.
  template <typename V>
  const unsigned long long* offer(V value) {
    static_assert(sizeof(V) <= sizeof(unsigned long long));
    unsigned long long bits = 0, *row = offers[barrier.parity()];
    std::memcpy(&bits, &value, sizeof(V));
    __atomic_store_n(row + threadIdx.x % LANES, bits, __ATOMIC_RELAXED);
    barrier.meet(LANES);
    return row;
  }

  template <typename V>
  V shuffle(V value, unsigned source_lane) {
    const unsigned long long bits = __atomic_load_n(offer(value) + source_lane, __ATOMIC_RELAXED);
    std::memcpy(&value, &bits, sizeof(V));
    return value;
  }

  unsigned ballot(bool vote) {
    const unsigned long long* votes = offer(vote ? 1ull : 0ull);
    unsigned mask = 0;
    for (unsigned lane = 0; lane < LANES; ++lane) {
      mask |= __atomic_load_n(votes + lane, __ATOMIC_RELAXED) << lane;
    }
    return mask;
  }
};

inline thread_local Warp* this_warp;
inline thread_local Barrier* this_block;

// Not std::thread, whose header would dominate the time of each of the many builds.
template <typename Body>
pthread_t start_thread(const Body& body) {
  const auto run = [](void* copy) -> void* {
    (*static_cast<Body*>(copy))();
    delete static_cast<Body*>(copy);
    return nullptr;
  };
  pthread_t thread;
  require(pthread_create(&thread, nullptr, run, new Body(body)) == 0, "cannot start a thread");
  return thread;
}

template <unsigned N_BLOCKS, unsigned BLOCK_SIZE, typename Kernel>
void launch(const Kernel& kernel) {
  constexpr unsigned N_THREADS = N_BLOCKS * BLOCK_SIZE;
  Warp warps[N_THREADS / LANES];
  Barrier blocks[N_BLOCKS], start;
  pthread_t threads[N_THREADS];
  for (unsigned number = 0; number < N_THREADS; ++number) {
    threads[number] = start_thread([&, number] {
      threadIdx = {number % BLOCK_SIZE};
      blockIdx = {number / BLOCK_SIZE};
      blockDim = {BLOCK_SIZE};
      this_warp = &warps[number / LANES];
      this_block = &blocks[blockIdx.x];
      start.meet(N_THREADS);  // or the first warp would finish before the last exists
      kernel();
    });
  }
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
}

}  // namespace host

// Masks are ignored: all 32 lanes must take part.

inline void __syncthreads() { host::this_block->meet_and_order_memory(blockDim.x); }
inline void __syncwarp() { host::this_warp->barrier.meet_and_order_memory(host::LANES); }

inline unsigned __ballot_sync(unsigned, bool vote) { return host::this_warp->ballot(vote); }
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }

template <typename V>
V __shfl_xor_sync(unsigned, V value, unsigned distance) {
  return host::this_warp->shuffle(value, (threadIdx.x % host::LANES) ^ distance);
}

inline void __nanosleep(unsigned nanoseconds) { usleep(1 + nanoseconds / 1000); }
