// Memberships and validity measures, from the Euclidean distances of a batch of rows.
#include "distance_batches.cuh"

// One row, as a lane of its team sees it.
template <typename Real, typename Share>
struct TeamRow {
  using Total = typename Share::Total;
  const Share& share;
  Real exponent;  // 2 / (m - 1)
  Real nearest = infinity();

  __device__ TeamRow(const Share& share, Real exponent) : share(share), exponent(exponent) {
    share.for_each([&](Real distance) { nearest = min(nearest, distance); });
    nearest = pooled(nearest, Least());
  }

  template <typename V, typename Combine>
  __device__ V pooled(V value, Combine combine) const {
    for (int gap = 1; gap < share.team_size; gap *= 2) {
      value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, gap));
    }
    return value;
  }

  // A membership relative to the nearest centre's.
  __device__ Real ratio(Real distance) const {
    const Real inverse = reciprocal(distance);
    const Real quotient = distance == nearest ? 1 : nearest * inverse;
    return exponent == 2 ? quotient * quotient : binary_exp(log2(quotient) * exponent);
  }
};

template <typename T, typename Batch>
__global__ void __launch_bounds__(THREADS)
write_memberships(Batch batch, double m, T* memberships) {
  using Real = typename Batch::Real;
  const auto write = [&](Real exponent) {
    batch.for_each_row([&](Index number, bool exists, const typename Batch::Share& share) {
      const TeamRow row(share, exponent);
      typename Batch::Share::Total sum = 0;
      share.for_each([&](Real distance) { sum += row.ratio(distance); });
      const Real largest = reciprocal(Real(row.pooled(sum, Sum())));
      if (!exists) return;
      share.store(memberships, number,
                  [&](Real distance) { return row.ratio(distance) * largest; });
    });
  };
  // In a copy of its own, m = 2 has no branch per distance, and works out each ratio once.
  if (m == 2) {
    write(2);
  } else {
    write(2 / (m - 1));
  }
}

// Each measure gives two numbers for a row.

// The objective, which is the nearest d^2 times sum^(1 - m), and the squared memberships.
struct Quality {
  template <typename Real, typename Share>
  __device__ static double2 of(const TeamRow<Real, Share>& row, double m) {
    using Total = typename Share::Total;
    Total sum = 0, squares = 0;
    row.share.for_each([&](Real distance) {
      const Total ratio = row.ratio(distance);
      sum += ratio;
      squares += ratio * ratio;
    });
    const Total largest = 1 / row.pooled(sum, Sum());
    const double nearest = row.nearest;
    return {nearest * nearest * (m == 2 ? largest : pow(double(largest), m - 1)),
            row.pooled(squares, Sum()) * largest * largest};
  }
};

struct Entropy {
  template <typename Real, typename Share>
  __device__ static double2 of(const TeamRow<Real, Share>& row, double /*m*/) {
    double sum = 0, logs = 0;
    row.share.for_each([&](Real distance) {
      const Real ratio = row.ratio(distance);
      sum += ratio;
      logs += ratio > 0 ? ratio * log(ratio) : 0;
    });
    sum = row.pooled(sum, Sum());
    return {log(sum) - row.pooled(logs, Sum()) / sum, 0};
  }
};

struct Silhouette {
  template <typename Real, typename Share>
  __device__ static double2 of(const TeamRow<Real, Share>& row, double /*m*/) {
    int n_nearest = 0;
    Real second = infinity();
    row.share.for_each([&](Real distance) {
      n_nearest += distance == row.nearest;
      if (distance > row.nearest) second = min(second, distance);
    });
    second = row.pooled(second, Least());
    return {row.pooled(n_nearest, Sum()) > 1 ? 0 : (double(second) - row.nearest) / second, 0};
  }
};

// Each block adds its rows' weighted measures to its own entry of `totals`.
template <typename Measure, typename Batch>
__global__ void __launch_bounds__(THREADS)
sum_measure(Batch batch, double m, const double* weights, double2* totals) {
  const typename Batch::Real exponent = 2 / (m - 1);
  double2 own{0, 0};
  batch.for_each_row([&](Index number, bool exists, const typename Batch::Share& share) {
    const double2 measure = Measure::of(TeamRow(share, exponent), m);
    if (!exists || (lane_id() & (share.team_size - 1)) > 0) return;
    const double weight = weights == nullptr ? 1 : weights[number];
    own.x += weight * measure.x;
    own.y += weight * measure.y;
  });
  own = {across_block(own.x, Sum()), across_block(own.y, Sum())};
  if (threadIdx.x > 0) return;
  totals[blockIdx.x].x += own.x;
  totals[blockIdx.x].y += own.y;
}
