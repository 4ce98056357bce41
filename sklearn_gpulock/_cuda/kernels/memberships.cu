// Memberships and validity measures from a batch of Euclidean distances. A team of lanes per row.
#include "ptx.cuh"
#include "rows.cuh"
#include "warp.cuh"

constexpr int THREADS = 256;

template <typename Real>
struct DistanceBatch {
  const Real* distances;  // [row][cluster]
  int n_rows;
  int n_clusters;
  int team_size;
};

// One row of a batch, as its team sees it.
template <typename Real>
struct TeamRow {
  const DistanceBatch<Real>& batch;
  int row;
  bool exists;
  Real nearest = infinity(), second = infinity();

  __device__ TeamRow(const DistanceBatch<Real>& batch, int wanted)
      : batch(batch), row(min(wanted, batch.n_rows - 1)), exists(wanted < batch.n_rows) {
    for_each([&](int, Real distance) { include(distance, infinity()); });
    for (int gap = 1; gap < batch.team_size; gap *= 2) {
      include(__shfl_xor_sync(WHOLE_WARP, nearest, gap), __shfl_xor_sync(WHOLE_WARP, second, gap));
    }
  }

  __device__ void include(Real other_nearest, Real other_second) {
    second = min(min(second, other_second), max(nearest, other_nearest));
    nearest = min(nearest, other_nearest);
  }

  __device__ int member() const { return lane_id() & (batch.team_size - 1); }

  template <typename Visit>
  __device__ void for_each(Visit visit) const {
    const Real* line = batch.distances + Index(row) * batch.n_clusters;
#pragma unroll 4
    for (int cluster = member(); cluster < batch.n_clusters; cluster += batch.team_size) {
      visit(cluster, __ldg(line + cluster));
    }
  }

  __device__ double pooled(double value) const {
    for (int gap = 1; gap < batch.team_size; gap *= 2) {
      value += __shfl_xor_sync(WHOLE_WARP, value, gap);
    }
    return value;
  }

  // The membership relative to the nearest centre's. `exponent` is 2 / (m - 1).
  __device__ Real ratio(Real distance, Real exponent) const {
    const Real quotient = distance == nearest ? 1 : nearest * reciprocal(distance);
    return exponent == 2 ? quotient * quotient : binary_exp(log2(quotient) * exponent);
  }
};

template <typename Real, typename Visit>
__device__ void for_each_row(const DistanceBatch<Real>& batch, Visit visit) {
  const int teams = THREADS / batch.team_size;
  for (int first = blockIdx.x * teams; first < batch.n_rows; first += gridDim.x * teams) {
    visit(TeamRow<Real>(batch, first + threadIdx.x / batch.team_size));
  }
}

template <typename T, typename Real>
__global__ void __launch_bounds__(THREADS)
write_memberships(DistanceBatch<Real> batch, double m, T* memberships) {
  const Real exponent = 2 / (m - 1);
  for_each_row(batch, [&](const TeamRow<Real>& row) {
    double sum = 0;
    row.for_each([&](int, Real distance) { sum += row.ratio(distance, exponent); });
    const Real share = 1 / row.pooled(sum);
    if (!row.exists) return;
    row.for_each([&](int cluster, Real distance) {
      memberships[Index(row.row) * batch.n_clusters + cluster] =
          row.ratio(distance, exponent) * share;
    });
  });
}

// Each measure gives two numbers for a row.

// The objective, which is the nearest d^2 times sum^(1 - m), and the squared memberships.
struct Quality {
  template <typename Real>
  __device__ static double2 of(const TeamRow<Real>& row, double m, Real exponent) {
    double sum = 0, squares = 0;
    row.for_each([&](int, Real distance) {
      const double ratio = row.ratio(distance, exponent);
      sum += ratio;
      squares += ratio * ratio;
    });
    const double share = 1 / row.pooled(sum), nearest = row.nearest;
    return {nearest * nearest * (m == 2 ? share : pow(share, m - 1)),
            row.pooled(squares) * share * share};
  }
};

struct Entropy {
  template <typename Real>
  __device__ static double2 of(const TeamRow<Real>& row, double /*m*/, Real exponent) {
    double sum = 0, logs = 0;
    row.for_each([&](int, Real distance) {
      const Real ratio = row.ratio(distance, exponent);
      sum += ratio;
      logs += ratio > 0 ? ratio * log(ratio) : 0;
    });
    sum = row.pooled(sum);
    return {log(sum) - row.pooled(logs) / sum, 0};
  }
};

struct Silhouette {
  template <typename Real>
  __device__ static double2 of(const TeamRow<Real>& row, double /*m*/, Real /*exponent*/) {
    return {row.second > 0 ? (double(row.second) - row.nearest) / row.second : 0, 0};
  }
};

// Each block adds its rows' weighted measures to its own entry of `totals`.
template <typename Real, typename Measure>
__global__ void __launch_bounds__(THREADS)
sum_measure(DistanceBatch<Real> batch, double m, const double* weights, double2* totals) {
  const Real exponent = 2 / (m - 1);
  double2 own{0, 0};
  for_each_row(batch, [&](const TeamRow<Real>& row) {
    const double2 measure = Measure::of(row, m, exponent);
    if (!row.exists || row.member() > 0) return;
    const double weight = weights == nullptr ? 1 : weights[row.row];
    own.x += weight * measure.x;
    own.y += weight * measure.y;
  });
  own = {across_block(own.x, Sum()), across_block(own.y, Sum())};
  if (threadIdx.x > 0) return;
  totals[blockIdx.x].x += own.x;
  totals[blockIdx.x].y += own.y;
}
