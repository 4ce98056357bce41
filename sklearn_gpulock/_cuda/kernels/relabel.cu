// Rewrites labels, a thread per row.
#include "rows.cuh"

// Turns a descent's byte labels into the ints that everything else takes.
__global__ void widen_labels(const unsigned char* bytes, Index n_rows, int* labels) {
  const Index row = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row < n_rows) labels[row] = bytes[row];
}

__global__ void rename_labels(int* labels, Index n_rows, const int* names) {
  const Index row = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row < n_rows) labels[row] = names[labels[row]];
}
