// Carries moved rows between totals by atomics in shared memory, one row at a time.
//
// Unlike table.cu it sorts nothing and no warp waits for another. That pays while a block
// holds all clusters for a good part of the features.
#include "accumulate/moves.cuh"
#include "runtime/progress.cuh"

// On a multiprocessor, in one block or several.
constexpr int RESIDENT_THREADS = 1024;
constexpr int ROWS_PER_LANE = 16, LARGEST_CHUNK = WARP_SIZE * ROWS_PER_LANE;
// A lane adds four features of a row, and then its weight.
constexpr int PER_LANE = 4, PLACES = PER_LANE + 1;

// Cells as [cluster][word][place][lane % WIDTH], the low halves before the high ones. A team of
// lanes takes a row. The more teams fit in WIDTH, the more have cells and banks of their own.
template <int WORDS, int WIDTH, int THREADS>
struct SharedTotals {
  unsigned* halves = reinterpret_cast<unsigned*>(dynamic_shared_memory());
  int n_cells;

  __device__ explicit SharedTotals(int n_clusters) : n_cells(n_clusters * WORDS * PLACES * WIDTH) {
    for (int i = threadIdx.x; i < n_cells; i += THREADS) reinterpret_cast<Word*>(halves)[i] = 0;
  }

  template <bool LEAVES>
  __device__ void add(int cluster, const Word (&digits)[PLACES][WORDS]) const {
    unsigned* low = halves + cluster * (WORDS * PLACES * WIDTH) + lane_id() % WIDTH;
    unsigned* high = low + n_cells;
#pragma unroll
    for (int i = 0; i < WORDS * PLACES; ++i) {
      const Word digit = digits[i % PLACES][i / PLACES];
      Atomics::add_halves(low + i * WIDTH, high + i * WIDTH, LEAVES ? -digit : digit);
    }
  }

  // Each place starts at another team, whose cells lie in other banks.
  __device__ Word sum_of_teams(int line, int place, int member, int team_size) const {
    const unsigned* lows = halves + (line * PLACES + place) * WIDTH;
    Word sum = 0;
#pragma unroll 1
    for (unsigned lane = member; lane < WIDTH; lane += team_size) {
      const unsigned* low = lows + (lane + place * team_size) % WIDTH;
      sum += Word(low[n_cells]) << 32 | *low;
    }
    return sum;
  }

  // Adds the sums of some features to the global totals, and with the first features the weights.
  __device__ void merge(BlockPlace block, Word* totals, int first_feature, int n_features,
                        int team_size) const {
    const int n_lines = n_cells / (PLACES * WIDTH);
    const int own_features = min(team_size * PER_LANE, n_features - first_feature);
    const int n_columns = own_features + (first_feature == 0);
    // Blocks start at different clusters, so as not to queue for the same totals.
    const int first_line = block.y * n_lines / block.grid.y;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < n_lines * n_columns; i += THREADS) {
      const int rotated = first_line + i / n_columns, column = i % n_columns;
      const int line = rotated < n_lines ? rotated : rotated - n_lines;
      const bool is_weight = column == own_features;
      const Word sum = sum_of_teams(line, is_weight ? PER_LANE : column % PER_LANE,
                                    is_weight ? 0 : column / PER_LANE, team_size);
      const int target = is_weight ? n_features : first_feature + column;
      if (sum != 0) atomicAdd(totals + Index(line) * (n_features + 1) + target, sum);
    }
  }
};

// A lane's features of any row, as they are stored. Those past the last repeat it, and
// their sums are never read.
template <typename Element>
struct OwnFeatures {
  using Four = typename Rows<Element>::StoredFour;
  const Rows<Element>& rows;
  const typename Rows<Element>::Stored* first;
  int last;

  __device__ OwnFeatures(const Rows<Element>& rows, int feature)
      : rows(rows),
        first(rows.data + feature * rows.feature_stride),
        last(rows.n_features - 1 - feature) {}

  __device__ Four of(int row) const {
    const auto* value = first + row * rows.row_stride;
    if (rows.is_aligned) return *reinterpret_cast<const Four*>(value);
    Four four;
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) {
      four.values[i] = __ldg(value);
      if (i < last) value += rows.feature_stride;
    }
    return four;
  }
};

// Lists which of a chunk's rows changed their label, in order, and returns how many did. Rows
// count back from the chunk's end, or the compiler would hold each lane's places in registers.
template <typename Label>
__device__ int list_moves(const Label* labels, const Label* previous, int n_rows,
                          unsigned short (&list)[LARGEST_CHUNK]) {
  int changes[ROWS_PER_LANE];
  const int from_end = n_rows - lane_id();
#pragma unroll
  for (int i = 0; i < ROWS_PER_LANE; ++i) {
    const int row = i * WARP_SIZE + lane_id();
    changes[i] = i * WARP_SIZE < from_end ? __ldg(labels + row) ^ __ldg(previous + row) : 0;
  }
  __syncwarp();  // lanes may still be reading the previous list
  int length = 0;
#pragma unroll
  for (int i = 0; i < ROWS_PER_LANE; ++i) {
    if (IS_BLACKWELL && i % 4 == 0) scheduling_barrier();  // or predicates spill
    const unsigned movers = __ballot_sync(WHOLE_WARP, changes[i] != 0);
    if (changes[i] != 0) list[length + __popc(movers & lower_lanes())] = from_end - i * WARP_SIZE;
    length += __popc(movers);
  }
  __syncwarp();
  return length;
}

// Blocks form a grid of slices of the features, each a team wide, by shards of the rows.
template <typename Element, int WORDS, int WIDTH, int THREADS, typename Label>
__device__ void scatter_moves(Block<THREADS, RESIDENT_THREADS / THREADS> block,
                              Moves<Element> moves, Grid grid, Word* totals, int n_clusters,
                              int team_size, int chunk_rows, Progress* progress) {
  constexpr int WARPS = THREADS / WARP_SIZE;
  // Rows that a team loads before it adds the first.
  constexpr int IN_FLIGHT =
      WORDS == 1 && sizeof(typename Rows<Element>::Stored) <= sizeof(float) ? 3 : 2;
  __shared__ unsigned short lists[WARPS][LARGEST_CHUNK];
  __shared__ unsigned any_moved;  // no register is left for it
  if (has_stopped(progress)) return;
  if (threadIdx.x == 0) any_moved = false;
  const SharedTotals<WORDS, WIDTH, THREADS> table(n_clusters);

  const int n_rows = moves.rows.n_rows, n_features = moves.rows.n_features;
  const int team_shift = __ffs(team_size) - 1, teams = WARP_SIZE >> team_shift;
  const int first_feature = block.x * team_size * PER_LANE;
  const int own_feature = min(first_feature + (lane_id() & (team_size - 1)) * PER_LANE,
                              (n_features - 1) / PER_LANE * PER_LANE);
  const OwnFeatures<Element> features(moves.rows, own_feature);
  const Digitizer<Element, PER_LANE> digitizer(moves, grid, own_feature);
  const Label* labels = static_cast<const Label*>(moves.labels.data);
  const Label* previous = static_cast<const Label*>(moves.previous.data);
  __syncthreads();  // the table must be clear

  auto& list = lists[warp_id()];
  const int stride = block.grid.y * WARPS * chunk_rows;
  // float64 leaves no register for `first` beside `end`. If that was cut short, no chunk follows.
  for (int first = (warp_id() * block.grid.y + block.y) * chunk_rows, end; first < n_rows;
       first = (IS_DOUBLE<Element> ? end - chunk_rows : first) + stride) {
    end = min(first + chunk_rows, n_rows);
    const int length = list_moves(labels + first, previous + first, end - first, list);
    if (length > 0 && lane_id() == 0) atomicOr(&any_moved, true);
    if (const int ahead = first + stride + lane_id() * ROWS_PER_LANE; ahead < n_rows) {
      prefetch(labels + ahead);
      prefetch(previous + ahead);
    }

#pragma unroll 1
    for (int start = lane_id() >> team_shift; start < length; start += IN_FLIGHT * teams) {
      typename Rows<Element>::StoredFour loaded[IN_FLIGHT];
      unsigned joined[IN_FLIGHT], left[IN_FLIGHT];
#pragma unroll
      for (int load = 0; load < IN_FLIGHT; ++load) {
        const unsigned row = end - list[min(start + load * teams, length - 1)];
        // Two words of digits leave no registers for the pointer in `features`.
        loaded[load] = WORDS == 1 ? features.of(row) : moves.rows.load_four(row, own_feature);
        joined[load] = __ldg(labels + row);
        left[load] = __ldg(previous + row);
      }
#pragma unroll
      for (int load = 0; load < IN_FLIGHT; ++load) {
        if (start + load * teams >= length) break;
        Word digits[PLACES][WORDS] = {};
        const unsigned row = end - list[start + load * teams];
        digitizer.add(digits, row, false, moves.rows.read(loaded[load], row).values);
        table.template add<false>(joined[load], digits);
        if (left[load] < n_clusters) table.template add<true>(left[load], digits);
      }
    }
  }
  __syncthreads();  // every warp has finished adding
  if (!any_moved) return;
  if (threadIdx.x == 0) atomicExch(&progress->latest_move, progress->n_iter + 1);
  table.merge(block, totals, first_feature, n_features, team_size);
}
