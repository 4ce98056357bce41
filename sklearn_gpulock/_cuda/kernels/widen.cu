// Turns a descent's byte labels into the ints that everything else takes.

__global__ void widen_labels(const unsigned char* bytes, long long n_rows, int* labels) {
  const long long row = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row < n_rows) labels[row] = bytes[row];
}
