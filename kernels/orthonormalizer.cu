// The inverse T of a small Gram matrix's pivoted Cholesky factor, so that T G T^T = I. It stops at
// a pivot of at most `least_pivot`, and leaves the remaining rows of T zero. A single block does it
// all, so that the host need not wait for a solver.
//
// It eliminates on [D G D | D], where the diagonal D scales G to a unit diagonal if
// `is_equilibrated`, and is otherwise the identity. The right half of each scaled pivot row is a
// row of T. `work`, (size, 2 size), and `pivot_row`, (2 size), are scratch.

__global__ void orthonormalizer(const double* gram, long long size, double least_pivot,
                                long long is_equilibrated, double* work, double* pivot_row,
                                double* result) {
  const int width = 2 * size;
  const auto scale_of = [&](int row) {
    const double diagonal = gram[row * size + row];
    if (!is_equilibrated) return 1.0;
    return diagonal > 0 ? 1 / sqrt(diagonal) : 0;
  };
  for (int entry = threadIdx.x; entry < size * size; entry += blockDim.x) {
    const int row = entry / size;
    const int column = entry % size;
    work[row * width + column] = gram[entry] * scale_of(row) * scale_of(column);
    work[row * width + size + column] = row == column ? scale_of(row) : 0;
    result[entry] = 0;
  }
  __syncthreads();

  for (long long step = 0; step < size; ++step) {
    long long pivot = 0;
    for (long long row = 1; row < size; ++row) {
      if (work[row * width + row] > work[pivot * width + pivot]) pivot = row;
    }
    const double pivot_value = work[pivot * width + pivot];
    if (!(pivot_value > least_pivot)) return;

    for (long long column = threadIdx.x; column < width; column += blockDim.x) {
      pivot_row[column] = work[pivot * width + column] / sqrt(pivot_value);
      if (column >= size) result[step * size + column - size] = pivot_row[column];
    }
    __syncthreads();
    for (int entry = threadIdx.x; entry < size * width; entry += blockDim.x) {
      work[entry] -= pivot_row[entry / width] * pivot_row[entry % width];
    }
    __syncthreads();
  }
}
