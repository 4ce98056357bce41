// The conflict-free design: each thread owns a cluster, scans every label and sums its own rows.

constexpr int STRIP = 32;  // features whose sums fit in a thread's registers

extern "C" __global__ void thread_per_cluster(const float* X, const int* labels, int n_rows,
                                              int n_features, int n_clusters, float* centers) {
  const int cluster = blockIdx.x * blockDim.x + threadIdx.x, first = blockIdx.y * STRIP;
  if (cluster >= n_clusters) return;
  const int width = min(STRIP, n_features - first);
  float sums[STRIP] = {};
  int count = 0;
  for (long long row = 0; row < n_rows; ++row) {
    if (labels[row] != cluster) continue;
    ++count;
#pragma unroll
    for (int i = 0; i < STRIP; ++i) sums[i] += X[row * n_features + first + min(i, width - 1)];
  }
#pragma unroll
  for (int i = 0; i < STRIP; ++i) {
    if (i < width) centers[cluster * n_features + first + i] = sums[i] / max(count, 1);
  }
}
