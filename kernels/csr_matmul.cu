// CSR times a row-major dense block. One thread per entry of the result, so that the threads
// of a row read adjacent memory and every sum has a fixed order.
//
// With RECURRENCE the result is scale * product + shift * current - result: one step of a
// Chebyshev recurrence, written over the step before last.

template <bool RECURRENCE>
__global__ void csr_matmul(const long long* indptr, const int* indices, const double* data,
                           const double* block, long long n_rows, long long width, double scale,
                           double shift, const double* current, double* result) {
  const long long entry = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (entry >= n_rows * width) return;
  const long long row = entry / width;
  const long long column = entry % width;

  double sum = 0;
  for (long long stored = indptr[row]; stored < indptr[row + 1]; ++stored) {
    sum += data[stored] * block[indices[stored] * width + column];
  }
  result[entry] = RECURRENCE ? scale * sum + shift * current[entry] - result[entry] : sum;
}
