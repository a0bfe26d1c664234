// Stores a move s and the gradient's change y in a slot of `secants`, which holds the `n_slots`
// rows of S and then those of Y. Then multiplies each row of [S; Y P; g P] by y and by the new
// gradient g. One block per such row, which alone reads or writes it.

__global__ void __launch_bounds__(1024)
    lbfgs_products(const double* move, const double* old_gradient, const double* gradient,
                   const double* preconditioner, long long slot, long long n_slots, long long size,
                   double* secants, double* products) {
  const long long row = blockIdx.x;
  double by_change = 0, by_gradient = 0;
#pragma unroll 4
  for (long long i = threadIdx.x; i < size; i += blockDim.x) {
    const double change = gradient[i] - old_gradient[i];
    if (row == slot) secants[row * size + i] = move[i];
    if (row == n_slots + slot) secants[row * size + i] = change;
    double value = row < 2 * n_slots ? secants[row * size + i] : gradient[i];
    if (row >= n_slots) value *= preconditioner[i];
    by_change += value * change;
    by_gradient += value * gradient[i];
  }
  by_change = block_sum(by_change);
  by_gradient = block_sum(by_gradient);
  if (threadIdx.x == 0) {
    products[2 * row] = by_change;
    products[2 * row + 1] = by_gradient;
  }
}
