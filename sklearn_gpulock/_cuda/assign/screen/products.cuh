// The two ways in which the screen brings centres into shared memory and multiplies rows by them.
//
// Pieces of centres come round in order, again and again. Every warp of the block calls `multiply`
// once for each of the `n_visits` pieces. It adds rows * piece to the sums, which one that `starts`
// a tile first sets to the halves of the centres' squared norms, plus any `offsets`.
#pragma once

#include "assign/screen/screen.cuh"
#include "runtime/ptx_hopper.cuh"

template <int STEPS, int FRAGMENTS, int COLUMNS>
__device__ void start_sums(float (&sums)[FRAGMENTS][COLUMNS][4], const uint4* piece) {
  const float4* own =
      reinterpret_cast<const float4*>(piece + half_norms_at(STEPS, 8 * COLUMNS)) + quarter_id();
#pragma unroll
  for (int j = 0; j < COLUMNS; ++j) {
    const float4 norms = own[j * QUARTERS];
#pragma unroll
    for (int f = 0; f < FRAGMENTS; ++f) {
      sums[f][j][0] = norms.x;
      sums[f][j][1] = norms.y;
      sums[f][j][2] = norms.z;
      sums[f][j][3] = norms.w;
    }
  }
}

// For any card: two buffers that the whole block fills, and a product per warp.
template <int STEPS, int TILE_CENTERS, bool /*CHUNKED*/>
struct WarpProducts {
  static constexpr bool ADDS_OFFSET = false;
  static constexpr int SIZE = piece_size(STEPS, TILE_CENTERS, ADDS_OFFSET);
  const uint4* pieces;
  int n_pieces;
  int visits_left;
  int next = 0;
  int filling = 0;

  __device__ WarpProducts(const uint4* pieces, int n_pieces, int n_visits, int /*n_buffers*/)
      : pieces(pieces), n_pieces(n_pieces), visits_left(n_visits) {
    fetch();
  }

  __device__ uint4* buffer() const {
    return reinterpret_cast<uint4*>(dynamic_shared_memory()) + filling * SIZE;
  }

  __device__ void fetch() {
    const uint4* piece = pieces + Index(next) * SIZE;
    for (int i = threadIdx.x; i < SIZE; i += blockDim.x) start_copy(buffer() + i, piece + i);
    next = next + 1 == n_pieces ? 0 : next + 1;
  }

  template <int FRAGMENTS>
  __device__ void multiply(float (&sums)[FRAGMENTS][TILE_CENTERS / 8][4],
                           const uint4 (&rows)[FRAGMENTS][STEPS], const uint4* /*offsets*/,
                           bool starts) {
    finish_copies();
    __syncthreads();  // this buffer is complete, and no warp still reads the other
    const uint4* own =
        buffer() + lane_id() / 8 % 2 * TILE_CENTERS + lane_id() / 16 * 8 + lane_id() % 8;
    if (starts) start_sums<STEPS>(sums, buffer());
    filling ^= 1;
    if (--visits_left > 0) fetch();

#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      if (TILE_CENTERS > 64) scheduling_barrier();
#pragma unroll
      for (int j = 0; j < TILE_CENTERS / 8; j += 2) {
        const uint4 centers = load_matrices<false>(own + 2 * step * TILE_CENTERS + 8 * j);
#pragma unroll
        for (int f = 0; f < FRAGMENTS; ++f) {
          multiply_add(sums[f][j], rows[f][step], centers.x, centers.y);
          multiply_add(sums[f][j + 1], rows[f][step], centers.z, centers.w);
        }
      }
    }
  }
};

// For Hopper: a ring of buffers, and a product per warpgroup. No barrier holds the warpgroups
// together, so one multiplies while another looks at its scores. The last warp to finish with a
// buffer refills it, and if all pieces fit, none is ever refilled.
template <int STEPS, int TILE_CENTERS, bool CHUNKED>
struct WarpgroupProducts {
  // On long rows the product is the cost, and looking at the scores is not.
  static constexpr bool ADDS_OFFSET = !CHUNKED;
  static constexpr int SIZE = piece_size(STEPS, TILE_CENTERS, ADDS_OFFSET);
  static constexpr int MOST_BUFFERS = 64;
  struct Control {
    CopyBarrier barrier;
    unsigned finished_warps;
  };

  const uint4* pieces;
  int n_pieces, n_buffers;
  int refills_left;
  int refill_piece;
  int current = 0;
  unsigned phase = 0;

  __device__ static Control& control(int buffer) {
    __shared__ Control controls[MOST_BUFFERS];
    return controls[buffer];
  }
  __device__ static uint4* memory(int buffer) {
    return reinterpret_cast<uint4*>(dynamic_shared_memory()) + buffer * SIZE;
  }

  __device__ WarpgroupProducts(const uint4* pieces, int n_pieces, int n_visits, int n_buffers)
      : pieces(pieces),
        n_pieces(n_pieces),
        n_buffers(n_buffers),
        refills_left(n_buffers == n_pieces ? 0 : n_visits - n_buffers),
        refill_piece(n_buffers) {
    if (const int buffer = threadIdx.x; buffer < n_buffers) {
      control(buffer).barrier.set_up();
      control(buffer).finished_warps = 0;
      fill(buffer, buffer);
    }
    __syncthreads();  // nobody may wait on a barrier that is not set up
  }

  __device__ void fill(int buffer, int piece) {
    control(buffer).barrier.start_bulk_copy(memory(buffer), pieces + Index(piece) * SIZE,
                                            16 * SIZE);
  }

  template <int FRAGMENTS>
  __device__ void multiply(float (&sums)[FRAGMENTS][TILE_CENTERS / 8][4],
                           const uint4 (&rows)[FRAGMENTS][STEPS], const uint4* offsets,
                           bool starts) {
    control(current).barrier.wait(phase);
    __syncwarp();
    const auto piece = SharedOperand<TILE_CENTERS>::at(memory(current));
    if constexpr (ADDS_OFFSET) {
      const SharedOperand<0> norms{piece.start + half_norms_at(STEPS, TILE_CENTERS)};
      begin_products();
#pragma unroll
      for (int f = 0; f < FRAGMENTS; ++f) {
        start_product<false, TILE_CENTERS>(sums[f][0], rows[f][0], piece);
#pragma unroll
        for (int step = 1; step < STEPS; ++step) {
          start_product<true, TILE_CENTERS>(sums[f][0], rows[f][step],
                                            piece + 2 * step * TILE_CENTERS);
        }
        // Last, or the offset would add to the rounding of every step.
        start_bfloat16_product<true, TILE_CENTERS>(sums[f][0], offsets[f], norms);
      }
    } else {
      static_assert(FRAGMENTS == 1);
      if (starts) start_sums<STEPS>(sums, memory(current));
      pin(sums);
      begin_products();
#pragma unroll
      for (int step = 0; step < STEPS; ++step) {
#pragma unroll
        for (int first = 0; first < TILE_CENTERS; first += 64) {
          start_product(sums[0][first / 8], rows[0][step], piece + 2 * step * TILE_CENTERS + first);
        }
      }
    }
    finish_products();
    pin(sums);

    if (refills_left > 0) {
      const unsigned last_warp = blockDim.x / WARP_SIZE - 1;
      if (lane_id() == 0 && atomicInc(&control(current).finished_warps, last_warp) == last_warp) {
        fill(current, refill_piece);
      }
      __syncwarp();
      --refills_left;
      refill_piece = refill_piece + 1 == n_pieces ? 0 : refill_piece + 1;
    }
    if (++current == n_buffers) {
      current = 0;
      phase ^= n_buffers < n_pieces;
    }
  }
};
