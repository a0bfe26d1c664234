// The move of L-BFGS, S^T a + P (Y^T b + c g), and the point that it leads to. One thread per entry.
//
// `secants` holds the `n_slots` rows of S and then those of Y. `coefficients` holds a, b and c.

__global__ void lbfgs_move(const double* secants, const double* coefficients,
                           const double* gradient, const double* preconditioner,
                           const double* point, long long n_slots, long long size, double* move,
                           double* moved) {
  const long long i = thread_number();
  if (i >= size) return;
  double of_moves = 0, of_gradients = coefficients[2 * n_slots] * gradient[i];
  for (long long slot = 0; slot < n_slots; ++slot) {
    of_moves += coefficients[slot] * secants[slot * size + i];
    of_gradients += coefficients[n_slots + slot] * secants[(n_slots + slot) * size + i];
  }
  move[i] = of_moves + preconditioner[i] * of_gradients;
  moved[i] = point[i] + move[i];
}
