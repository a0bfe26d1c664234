// Updates the history of L-BFGS, and computes the inner products that its next step needs.
//
// `secants` stacks S, the last `n_slots` steps, on Y, their changes of gradient. Row `slot` of S
// gets `move`, and that of Y gets y = g - old_gradient, for the new gradient g. Then
// products = [S; Y P; g P] [y, g], where P is the diagonal preconditioner.
// One block per row of `products`, so no two blocks touch the same row of `secants`.

constexpr int MAX_THREADS = 1024;

__global__ void __launch_bounds__(MAX_THREADS)
    lbfgs_products(const double* move, const double* old_gradient, const double* gradient,
                   const double* preconditioner, long long slot, long long n_slots, long long size,
                   double* secants, double* products) {
  const long long row = blockIdx.x;
  double dot_change = 0;
  double dot_gradient = 0;
#pragma unroll 4
  for (long long i = threadIdx.x; i < size; i += blockDim.x) {
    const double change = gradient[i] - old_gradient[i];
    if (row == slot) secants[row * size + i] = move[i];
    if (row == n_slots + slot) secants[row * size + i] = change;

    double value = row < 2 * n_slots ? secants[row * size + i] : gradient[i];
    if (row >= n_slots) value *= preconditioner[i];
    dot_change += value * change;
    dot_gradient += value * gradient[i];
  }

  dot_change = block_sum(dot_change);
  dot_gradient = block_sum(dot_gradient);
  if (threadIdx.x == 0) {
    products[2 * row] = dot_change;
    products[2 * row + 1] = dot_gradient;
  }
}
