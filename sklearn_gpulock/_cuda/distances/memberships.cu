// Memberships and validity measures, from the Euclidean distances of a batch of rows.
#include "distances/batches.cuh"

template <typename Distances, typename V, typename Combine>
__device__ V across_team(const Distances& distances, V value, Combine combine) {
  for (int gap = 1; gap < distances.team_size; gap *= 2) {
    value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, gap));
  }
  return value;
}

struct MembershipRule {
  double m;
  double noise_distance;  // infinite if there is no noise cluster
  int n_clusters;
};

// One row, as a lane of its team sees it.
template <typename Real, typename Distances>
struct TeamRow {
  const Distances& distances;
  Real exponent;   // 2 / (m - 1)
  Real nearest;    // the noise cluster counts as a centre
  Real noise = 0;  // its ratio

  __device__ TeamRow(const Distances& distances, Real exponent, Real noise_distance)
      : distances(distances), exponent(exponent), nearest(noise_distance) {
    distances.for_each([&](Real distance) { nearest = min(nearest, distance); });
    nearest = across_team(distances, nearest, Least());
    if (noise_distance < infinity()) noise = ratio(noise_distance);
  }

  // A membership relative to the nearest centre's.
  __device__ Real ratio(Real distance) const {
    const Real inverse = reciprocal(distance);
    const Real quotient = distance == nearest ? 1 : nearest * inverse;
    return exponent == 2 ? quotient * quotient : binary_exp(log2(quotient) * exponent);
  }
};

template <typename Real, typename Distances, typename Part>
__device__ Real sum_of(const Distances& distances, Part part) {
  typename Distances::Total sum = 0;
  distances.for_each([&](Real distance) { sum += part(distance); });
  return across_team(distances, sum, Sum());
}

template <typename T, typename Batch>
__device__ void write_memberships(Block<THREADS> block, Batch batch, MembershipRule rule,
                                  T* memberships) {
  using Real = typename Batch::Real;
  using Distances = typename Batch::Share;
  const Real exponent = 2 / (rule.m - 1), noise_distance = rule.noise_distance;
  const Real noise_similarity = reciprocal(noise_distance * noise_distance);

  const auto by_ratios = [&](Index number, bool is_wanted, const Distances& distances) {
    const TeamRow row(distances, exponent, noise_distance);
    const auto ratio = [&](Real distance) { return row.ratio(distance); };
    const Real largest = reciprocal(sum_of<Real>(distances, ratio) + row.noise);
    if (!is_wanted) return;
    distances.store(memberships, number, [&](Real distance) { return ratio(distance) * largest; });
  };

  // For m = 2, 1 / d^2 needs no comparison with the nearest while it stays far within range.
  const auto by_similarity = [&](Index number, bool exists, const Distances& distances) {
    const auto similarity = [](Real distance) { return reciprocal(distance * distance); };
    const Real sum = sum_of<Real>(distances, similarity) + noise_similarity;
    const bool is_in_range = Real(0x1p-60) < sum && sum < Real(0x1p60);
    // Rounded up, so that a similarity which is the whole sum comes to exactly 1.
    constexpr Real UP = sizeof(Real) == sizeof(float) ? 1 + 0x1p-22 : 1 + 0x1p-52;
    const Real factor = reciprocal(sum) * UP;
    if (exists && is_in_range) {
      distances.store(memberships, number, [&](Real distance) {
        return fma_within_unit(similarity(distance), factor, Real(0));
      });
    }
    if (!__all_sync(WHOLE_WARP, is_in_range)) by_ratios(number, exists && !is_in_range, distances);
  };

  if (rule.m == 2) {
    batch.for_each_row(block, by_similarity);
  } else {
    batch.for_each_row(block, by_ratios);
  }
}

// Each measure gives two numbers for a row. Those of memberships share its noise evenly.

// The objective, which is the nearest d^2 times sum^(1 - m), and the squared memberships.
struct Quality {
  template <typename Real, typename Distances>
  __device__ static double2 of(const TeamRow<Real, Distances>& row, MembershipRule rule) {
    using Total = typename Distances::Total;
    Total sum = 0, squares = 0;
    row.distances.for_each([&](Real distance) {
      const Total ratio = row.ratio(distance);
      sum += ratio;
      squares += ratio * ratio;
    });
    sum = across_team(row.distances, sum, Sum());
    squares = across_team(row.distances, squares, Sum());
    if (row.noise > 0) squares += (2 * sum + row.noise) * row.noise / rule.n_clusters;
    const Total largest = 1 / (sum + row.noise);
    const double nearest = row.nearest;
    return {nearest * nearest * (rule.m == 2 ? largest : pow(double(largest), rule.m - 1)),
            squares * largest * largest};
  }
};

struct Entropy {
  template <typename Real, typename Distances>
  __device__ static double2 of(const TeamRow<Real, Distances>& row, MembershipRule rule) {
    const Real of_noise = row.noise / rule.n_clusters;
    double sum = 0, logs = 0;
    row.distances.for_each([&](Real distance) {
      const Real ratio = distance < infinity() ? row.ratio(distance) + of_noise : 0;
      sum += ratio;
      logs += ratio > 0 ? ratio * log(ratio) : 0;
    });
    sum = across_team(row.distances, sum, Sum());
    return {log(sum) - across_team(row.distances, logs, Sum()) / sum, 0};
  }
};

struct Silhouette {
  template <typename Real, typename Distances>
  __device__ static double2 of(const TeamRow<Real, Distances>& row, MembershipRule) {
    int n_nearest = 0;
    Real second = infinity();
    row.distances.for_each([&](Real distance) {
      n_nearest += distance == row.nearest;
      if (distance > row.nearest) second = min(second, distance);
    });
    second = across_team(row.distances, second, Least());
    const bool is_tied = across_team(row.distances, n_nearest, Sum()) > 1;
    return {is_tied ? 0 : (double(second) - row.nearest) / second, 0};
  }
};

// Each block adds its rows' weighted measures to its own entry of `totals`.
template <typename Measure, typename Batch>
__device__ void sum_measure(Block<THREADS, Batch::RESIDENT> block, Batch batch, MembershipRule rule,
                            const double* weights, double2* totals) {
  const typename Batch::Real exponent = 2 / (rule.m - 1), noise_distance = rule.noise_distance;
  double2 own{0, 0};
  batch.for_each_row(block, [&](Index number, bool exists, const typename Batch::Share& distances) {
    const double2 measure = Measure::of(TeamRow(distances, exponent, noise_distance), rule);
    if (!exists || (lane_id() & (distances.team_size - 1)) > 0) return;
    const double weight = weights == nullptr ? 1 : weights[number];
    own.x += weight * measure.x;
    own.y += weight * measure.y;
  });
  own = {across_block(own.x, Sum()), across_block(own.y, Sum())};
  if (threadIdx.x > 0) return;
  totals[block.x].x += own.x;
  totals[block.x].y += own.y;
}
