// The inverse of a small Gram matrix's pivoted Cholesky factor, in one block, so that the host
// need not wait for a solver. The rows of `result` beyond the matrix's rank are zero.
//
// If `is_equilibrated`, the matrix is first scaled to a unit diagonal. `work` is scratch for `size`
// rows of 2 * size, and `pivot_row` for one such row.

__global__ void orthonormalizer(const double* gram, long long size, double least_pivot,
                                long long is_equilibrated, double* work, double* pivot_row,
                                double* result) {
  const int width = 2 * size;
  const auto scale_of = [&](int row) {
    const double square = gram[row * size + row];
    return !is_equilibrated ? 1 : square > 0 ? 1 / sqrt(square) : 0;
  };
  for (int entry = threadIdx.x; entry < size * size; entry += blockDim.x) {
    const int row = entry / size, column = entry % size;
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
    const double square = work[pivot * width + pivot];
    if (!(square > least_pivot)) return;

    for (long long column = threadIdx.x; column < width; column += blockDim.x) {
      pivot_row[column] = work[pivot * width + column] / sqrt(square);
      if (column >= size) result[step * size + column - size] = pivot_row[column];
    }
    __syncthreads();
    for (int entry = threadIdx.x; entry < size * width; entry += blockDim.x) {
      work[entry] -= pivot_row[entry / width] * pivot_row[entry % width];
    }
    __syncthreads();
  }
}
