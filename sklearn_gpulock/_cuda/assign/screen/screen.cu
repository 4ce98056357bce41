// Scores every centre for every row on the tensor cores, and hands the scores to an Outcome, which
// keeps what it needs: see labelling.cuh and assign/several/minima.cuh.
//
// A warp keeps FRAGMENTS of 16 rows in registers while tiles of centres pass through shared memory.
#include "assign/screen/labelling.cuh"
#include "assign/screen/products.cuh"
#include "assign/several/minima.cuh"

// Keeps what all threads of a block have in common: in shared memory, or else in their registers.
template <bool IS_SHARED, typename Value>
__device__ decltype(auto) keep(Value value) {
  if constexpr (IS_SHARED) {
    __shared__ Value shared;
    if (threadIdx.x == 0) shared = value;
    __syncthreads();
    return static_cast<const Value&>(shared);
  } else {
    return value;
  }
}

// The Source is PackedRows, ListedRows or UncheckedRows. With CHUNKED, a packed row is too long for
// the registers and is read again for each tile.
template <typename Source, typename Outcome, template <int, int, bool> class Products,
          int CHUNK_STEPS, bool CHUNKED, int TILE_CENTERS, bool ONE_TILE, int FRAGMENTS, int WARPS,
          int BLOCKS_PER_SM>
__device__ void screen(Block<WARPS * WARP_SIZE, BLOCKS_PER_SM> block, Source rows, int n_rows,
                       int n_features, PackedCenters centers, int n_buffers, Outcome outcome,
                       const Progress* progress) {
  using Multiplier = Products<CHUNK_STEPS, TILE_CENTERS, CHUNKED>;
  using Group = decltype(find_group<FRAGMENTS>(rows, 0, 0));
  constexpr bool HAS_OFFSET = Multiplier::ADDS_OFFSET;
  // Rounds ahead at which a warp asks its rows into the L2 cache.
  constexpr int LOOK_AHEAD = CHUNK_STEPS > 2 ? 1 : 3;
  // The next rows arrive while the last scores are read, if both leave 32 registers for the rest.
  constexpr int REGISTERS = 65536 / (BLOCKS_PER_SM * WARPS * WARP_SIZE);
  constexpr bool LOADS_EARLY = FRAGMENTS * (4 * CHUNK_STEPS + TILE_CENTERS / 2) + 32 < REGISTERS;
  // These shapes have no registers for the error bound. The others must not take shared memory for
  // it, as the buffers of two blocks can fill that to the byte.
  constexpr bool SHARES_BOUND = CHUNKED || (HAS_OFFSET && CHUNK_STEPS > 1);
  if (has_stopped(progress)) return;
  if (ONE_TILE) centers.n_tiles = 1;
  const int n_chunks = CHUNKED ? centers.n_chunks : 1, n_pieces = centers.n_tiles * n_chunks;
  if (ONE_TILE && !CHUNKED) n_buffers = 1;
  if constexpr (IS_PACKED<Source> && !CHUNKED) packed_of(rows)->n_steps = CHUNK_STEPS;

  // Whole blocks, so that every warp takes part in every product.
  n_rows = count_rows(rows, n_rows);
  const int n_blocks = (n_rows + WARPS * Group::ROWS - 1) / (WARPS * Group::ROWS);
  const int n_rounds = (n_blocks - block.x + block.grid.x - 1) / block.grid.x;
  const int warp = block.x * WARPS + warp_id(), stride = block.grid.x * WARPS;
  const auto group_in = [&](int round) {
    const int number = warp + round * stride;
    return Group::IS_LISTED ? number : min(number, n_blocks * WARPS - 1);  // a list clamps its rows
  };
  typename Outcome::template Reader<Group, HAS_OFFSET> reader{outcome, warp, n_rows};
  if (n_rounds == 0) return reader.finish();  // a block may not end with copies under way
  Multiplier products(centers.pieces, n_pieces, n_rounds * n_pieces, n_buffers);

  Group group = find_group<FRAGMENTS>(rows, warp, n_rows);
  WarpRows<FRAGMENTS, CHUNK_STEPS> x;
  if constexpr (IS_PACKED<Source>) x.load(*packed_of(rows), group, 0);
  const CenterExtremes extremes =
      outcome.extremes(centers.extremes, centers.n_tiles * TILE_CENTERS / FRAGMENT_LINES);
  const auto& error_bound =
      keep<SHARES_BOUND>(ErrorBound<HAS_OFFSET>::of(extremes, n_features, centers.center_scale));

  // These are the n_rounds, told without a register for their number.
  for (int round = 0; (block.x + round * block.grid.x) * WARPS * Group::ROWS < n_rows; ++round) {
    if constexpr (!IS_PACKED<Source>) group.own.norms = x.pack(rows, group.first);
    const RowBounds bounds = error_bound.for_row(group.own.norms);
    const Group next_group = find_group<FRAGMENTS>(rows, group_in(round + 1), n_rows);
    int row_ahead = 0;
    if constexpr (!CHUNKED && Group::IS_LISTED) {
      row_ahead = find_group<FRAGMENTS>(rows, group_in(round + 1 + LOOK_AHEAD), n_rows).own.row;
    } else if constexpr (!CHUNKED) {
      x.prefetch_rows(rows, group_in(round + LOOK_AHEAD) * Group::ROWS);
    }
    uint4 offsets[FRAGMENTS];
#pragma unroll
    for (int f = 0; f < FRAGMENTS * HAS_OFFSET; ++f) {
      offsets[f] = OffsetNorm::of_rows(Group::of_row(bounds.offset, 2 * f),
                                       Group::of_row(bounds.offset, 2 * f + 1));
    }

    reader.begin(group, bounds, round);
    uint4 fragments[FRAGMENTS][CHUNK_STEPS];
    float sums[FRAGMENTS][TILE_CENTERS / 8][4];
    if constexpr (CHUNKED) {
      for (int tile = 0; tile < centers.n_tiles; ++tile) {
        for (int chunk = 0; chunk < n_chunks; ++chunk) {
          const bool is_last = chunk == n_chunks - 1;
          const Group coming = is_last && tile == centers.n_tiles - 1 ? next_group : group;
          x.interleave(fragments);
          x.load(*packed_of(rows), coming, is_last ? 0 : (chunk + 1) * CHUNK_STEPS);
          products.multiply(sums, fragments, offsets, chunk == 0);
        }
        reader.read(group, sums, tile);
      }
    } else {
      x.interleave(fragments);
      for (int tile = 0; tile < centers.n_tiles - 1; ++tile) {
        products.multiply(sums, fragments, offsets, true);
        reader.read(group, sums, tile);
      }
      products.multiply(sums, fragments, offsets, true);
      if constexpr (!LOADS_EARLY) reader.read(group, sums, centers.n_tiles - 1);
      if constexpr (IS_PACKED<Source>) x.load(*packed_of(rows), next_group, 0);
      if constexpr (LOADS_EARLY) reader.read(group, sums, centers.n_tiles - 1);
    }
    if constexpr (!CHUNKED && Group::IS_LISTED) x.prefetch_own_row(rows.packed, row_ahead);
    // The bounds are worked out again, which frees their registers for the products.
    reader.end(group, error_bound.for_row(group.own.norms), n_features);
    group = next_group;
  }
  reader.finish();
}
