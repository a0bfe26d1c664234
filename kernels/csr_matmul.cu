// A CSR matrix times a row-major dense block. One thread per PER_THREAD adjacent entries of the
// result, so that the threads of a row read adjacent memory and every sum has a fixed order.
//
// Unless `current` is null, it computes result <- scale * product + shift * current - result. That
// is one step of a Chebyshev recurrence, written over the step before last.

template <int PER_THREAD>
__global__ void csr_matmul(const long long* indptr, const int* indices, const double* data,
                           const double* block, long long n_rows, long long width, double scale,
                           double shift, const double* current, double* result) {
  using Entries = Pack<double, PER_THREAD>;
  const long long index = global_thread();
  const long long stride = width / PER_THREAD;
  if (index >= n_rows * stride) return;
  const long long row = index / stride;
  const long long column = index % stride;

  Entries sums = {};
#pragma unroll 4
  for (long long stored = indptr[row]; stored < indptr[row + 1]; ++stored) {
    const Entries other = ((const Entries*)block)[indices[stored] * stride + column];
    for (int i = 0; i < PER_THREAD; ++i) sums.at[i] += data[stored] * other.at[i];
  }

  if (current) {
    const Entries now = ((const Entries*)current)[index];
    const Entries previous = ((Entries*)result)[index];
    for (int i = 0; i < PER_THREAD; ++i) {
      sums.at[i] = scale * sums.at[i] + shift * now.at[i] - previous.at[i];
    }
  }
  ((Entries*)result)[index] = sums;
}
