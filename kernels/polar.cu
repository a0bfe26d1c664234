// The orthogonal matrix nearest to a small one, in place and in one block, so that the host need
// not wait for a solver. Newton-Schulz steps, X <- 1.5 X - 0.5 X X^T X, take every singular value
// in (0, 1] to 1. `gram` and `next` are scratch of the same shape.

constexpr int MAX_STEPS = 200;
constexpr double LAST_ERROR = 1e-9;  // which one more step squares

__global__ void polar(double* matrix, long long size, double* gram, double* next) {
  __shared__ int unfinished_step;
  if (threadIdx.x == 0) unfinished_step = -1;
  __syncthreads();

  for (int step = 0; step < MAX_STEPS; ++step) {
    for (long long entry = threadIdx.x; entry < size * size; entry += blockDim.x) {
      const long long row = entry / size, column = entry % size;
      double sum = 0;
      for (long long i = 0; i < size; ++i) sum += matrix[row * size + i] * matrix[column * size + i];
      gram[entry] = sum;
      if (fabs(sum - (row == column)) > LAST_ERROR) atomicExch(&unfinished_step, step);
    }
    __syncthreads();
    const bool is_last = unfinished_step != step;
    for (long long entry = threadIdx.x; entry < size * size; entry += blockDim.x) {
      const long long row = entry / size, column = entry % size;
      double sum = 0;
      for (long long i = 0; i < size; ++i) sum += gram[row * size + i] * matrix[i * size + column];
      next[entry] = 1.5 * matrix[entry] - 0.5 * sum;
    }
    __syncthreads();
    for (long long entry = threadIdx.x; entry < size * size; entry += blockDim.x) {
      matrix[entry] = next[entry];
    }
    __syncthreads();
    if (is_last) return;
  }
}
