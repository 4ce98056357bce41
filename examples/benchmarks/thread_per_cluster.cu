// The conflict-free design: each thread owns a cluster, scans every label and sums its own rows.
// `sums` is [feature][cluster] and starts at zero.

extern "C" __global__ void thread_per_cluster(const float* __restrict__ X,
                                              const int* __restrict__ labels, int n_rows,
                                              int n_features, int n_clusters,
                                              float* __restrict__ sums, float* centers) {
  const int cluster = blockIdx.x * blockDim.x + threadIdx.x;
  if (cluster >= n_clusters) return;
  int count = 0;
  for (long long row = 0; row < n_rows; ++row) {
    if (labels[row] != cluster) continue;
    ++count;
#pragma unroll 8
    for (int feature = 0; feature < n_features; ++feature) {
      sums[feature * n_clusters + cluster] += X[row * n_features + feature];
    }
  }
  for (int feature = 0; feature < n_features; ++feature) {
    centers[cluster * n_features + feature] = sums[feature * n_clusters + cluster] / max(count, 1);
  }
}
