// The step of L-BFGS, move = S^T a + P (Y^T b + c g), and moved = point + move. One thread per
// entry.
//
// `secants` stacks S, the last `n_slots` steps, on Y, their changes of gradient. `coefficients`
// joins a, b and c. P is the diagonal preconditioner, and g the gradient.

__global__ void lbfgs_move(const double* secants, const double* coefficients,
                           const double* gradient, const double* preconditioner,
                           const double* point, long long n_slots, long long size, double* move,
                           double* moved) {
  const long long i = global_thread();
  if (i >= size) return;

  double step_terms = 0;
  double gradient_terms = coefficients[2 * n_slots] * gradient[i];
  for (long long slot = 0; slot < n_slots; ++slot) {
    step_terms += coefficients[slot] * secants[slot * size + i];
    gradient_terms += coefficients[n_slots + slot] * secants[(n_slots + slot) * size + i];
  }
  move[i] = step_terms + preconditioner[i] * gradient_terms;
  moved[i] = point[i] + move[i];
}
