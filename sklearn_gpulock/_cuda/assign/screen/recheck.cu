// Labels the rows that the screen left ambiguous, looking at their candidates only: first by
// float32 direct differences, then, if two are still too close to call, by the exact distance.
#include "assign/screen/recheck_lists.cuh"
#include "assign/screen/screen.cuh"
#include "runtime/progress.cuh"

constexpr int WARPS = 4, THREADS = WARPS * WARP_SIZE;
constexpr int NO_CENTER = -1;

// Steps through the candidates that a row's four masks describe.
template <typename Masks>
struct CandidateWalk {
  const Masks* masks;
  int n_centers;
  int quarter;
  CandidateMask mask{};
  int stripe = 1 << 23;
  unsigned scores = 0;

  __device__ int next() {
    while (true) {
      if (scores != 0) {
        const int center = center_of_score(stripe * STRIPE_SCORES + __ffs(scores) - 1, quarter);
        scores &= scores - 1;
        if (center < n_centers) return center;
      } else if (!next_stripe()) {
        return NO_CENTER;
      }
    }
  }

  __device__ bool next_stripe() {
    if ((stripe + 32) * STRIPE_CENTERS < n_centers) {
      stripe += 32;  // shares its bit with the stripe before
    } else {
      while (mask.stripes == 0) {
        if (quarter + 1 >= QUARTERS) return false;
        mask = masks->at(++quarter);
      }
      stripe = __ffs(mask.stripes) - 1;
      mask.stripes &= mask.stripes - 1;
    }
    scores = Masks::scores_in(mask, stripe);
    return true;
  }
};

// The numbers, in a row's walk, of the candidates that a launch takes.
struct CandidateRange {
  int first, end;
};

// A row's candidates, for one launch. A walk that is not wanted meets none.
template <typename Masks, bool IS_SPLIT>
struct Candidates {
  const Masks* masks;

  __device__ Candidates(const Masks* masks, int, CandidateRange, Labels) : masks(masks) {}
  __device__ bool are_left() const { return true; }
  __device__ CandidateWalk<Masks> walk(int n_centers, bool is_wanted) const {
    return {masks, n_centers, is_wanted ? -1 : QUARTERS};
  }
};

// Those in a range, after the label that earlier launches gave the row. It stands for all before.
template <typename Masks>
struct Candidates<Masks, true> {
  CandidateWalk<Masks> rest;
  int n_left, label = NO_CENTER;

  __device__ Candidates(const Masks* masks, int n_centers, CandidateRange range, Labels labels)
      : rest{masks, n_centers, -1}, n_left(range.end - range.first) {
    if (range.first == 0) return;
    for (int skipped = 0; skipped < range.first && rest.next() != NO_CENTER;) ++skipped;
    if (CandidateWalk<Masks>(rest).next() == NO_CENTER) {
      n_left = 0;
    } else {
      label = labels.at(masks->row());
    }
  }
  __device__ bool are_left() const { return n_left > 0; }
  __device__ Candidates walk(int, bool is_wanted) const {
    Candidates copy = *this;
    if (!is_wanted) copy.n_left = 0, copy.label = NO_CENTER;
    return copy;
  }
  __device__ int next() {
    const int center = label != NO_CENTER ? label : n_left-- > 0 ? rest.next() : NO_CENTER;
    label = NO_CENTER;
    return center;
  }
};

// Each lane of a team takes every TEAM-th candidate.
template <int TEAM, typename Element, typename RowCandidates>
__device__ __noinline__ int nearest_by_team(Rows<Element> rows, int row, Points<Element> centers,
                                            RowCandidates candidates, bool is_wanted) {
  auto walk = candidates.walk(centers.n_rows, is_wanted);
  Nearest nearest;
  for (int skip = lane_id() % TEAM;; skip = TEAM - 1) {
    while (skip-- > 0) walk.next();
    const int center = walk.next();
    if (center == NO_CENTER) break;
    nearest.offer(exact_distance<2>(rows, row, centers, center), center);
  }
  return nearest.among_lanes<TEAM>();
}

template <typename Element, int AT_ONCE>
__device__ constexpr int resident_recheckers() {
  const bool needs_more = AT_ONCE > 1 && IS_DOUBLE<Element>;
  return IS_HOPPER ? (needs_more ? 6 : 8) : IS_BLACKWELL && needs_more ? 3 : 4;
}

// Each list has block.grid.y warps, and each row a team of lanes. AT_ONCE candidates share each
// pass over the row.
//
// Bytes meet the `rounded` copy of float64 centres first, as most cards are slow at float64.
//
// Entries are numbered by position and then by list, and a launch takes those from `first_entry`
// up to `end_entry`. Lists are mostly short, so all but the first launch find nothing to do.
// If a team would take too long over every centre, a row IS_SPLIT among launches by `range`.
template <typename Element, int TEAM, int AT_ONCE, typename Masks, bool IS_SPLIT>
__device__ void recheck(Block<THREADS, resident_recheckers<Element, AT_ONCE>()> block,
                        Rows<Element> rows, Points<Element> centers, Rows<float> rounded,
                        double scale, RecheckLists<Masks> lists, int first_entry, int end_entry,
                        CandidateRange range, Labels labels, const Progress* progress) {
  using T = RealOf<Element>;
  constexpr bool IS_ROUNDED = IS_BYTE<Element> && IS_DOUBLE<Element>;
  constexpr int WARP_TEAMS = WARP_SIZE / TEAM;
  const int list = block.x * WARPS + warp_id(), n_lists = block.grid.x * WARPS;
  const auto position_from = [&](int entry) { return (entry + n_lists - 1 - list) / n_lists; };
  const int length = min(lists.lengths[list], position_from(end_entry));
  if (has_stopped(progress)) return;
  const float relative_error = (rows.n_features / 4 + 32) * 0x1p-23f;

  // The teams of a warp stay in step, so that they can shuffle together.
  for (int first = position_from(first_entry) + block.y * WARP_TEAMS; first < length;
       first += block.grid.y * WARP_TEAMS) {
    const int position = first + lane_id() / TEAM;
    const auto* masks = lists.entry(list, position < length ? position : first);
    const int row = masks->row();
    const Candidates<Masks, IS_SPLIT> of_row(masks, centers.n_rows, range, labels);
    if (TEAM > 2 && lane_id() % TEAM == 0 && of_row.are_left()) rows.prefetch_row(row);
    const bool exists = position < length && of_row.are_left();
    auto walk = of_row.walk(centers.n_rows, exists);

    // Distances compare as unsigned integers, which puts infinity and NaN last.
    unsigned best = ~0u, second = ~0u;
    int label = 0;
    for (int center = walk.next(); __any_sync(WHOLE_WARP, center != NO_CENTER);
         center = walk.next()) {
      int candidates[AT_ONCE];
      Index chosen[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; ++i) {
        candidates[i] = i == 0 ? center : walk.next();
        chosen[i] = max(candidates[i], 0);
      }
      float shares[AT_ONCE] = {};
      if (center != NO_CENTER) {
        if constexpr (IS_ROUNDED) {
          add_shares<TEAM>(shares, rows.template read_as<float>(), row, rounded, chosen, 1);
        } else {
          add_shares<TEAM>(shares, rows, row, centers, chosen, T(scale));
        }
      }
#pragma unroll
      for (int i = 0; i < AT_ONCE; ++i) {
        const float sum = across_lanes<TEAM>(shares[i], Sum());
        const unsigned distance = candidates[i] == NO_CENTER ? ~0u : __float_as_uint(sum);
        if (distance < best) label = candidates[i];
        second = min(second, max(best, distance));
        best = min(best, distance);
      }
    }

    float limit =
        __uint_as_float(best) * (1 + relative_error) + rows.n_features * UNDERFLOW_ALLOWANCE;
    if constexpr (IS_ROUNDED) {  // docs/exactness.md has the bound
      const float root = sqrtf(limit) * (1 + 0x1p-20f) + 0x1p-14f * sqrtf(rows.n_features);
      limit = root * root;
    }
    const bool is_ambiguous = exists && !(limit < infinity() && second > __float_as_uint(limit));
    if (__any_sync(WHOLE_WARP, is_ambiguous)) {
      const int nearest = nearest_by_team<TEAM>(rows, row, centers, of_row, is_ambiguous);
      if (is_ambiguous) label = nearest;
    }
    if (exists && lane_id() % TEAM == 0) labels.set(row, label);
  }
}
