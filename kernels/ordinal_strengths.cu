// Replaces each pair's error by weight * (error / distance - share), the coefficient of x_i - x_j
// in the gradient of non-metric stress. Null `weights` count as 1. One thread per pair.

__global__ void ordinal_strengths(const double* distances, const double* weights, double share,
                                  long long n_pairs, double* errors) {
  const long long pair = global_thread();
  if (pair >= n_pairs) return;
  const double relative = distances[pair] > 0 ? errors[pair] / distances[pair] : 0;
  errors[pair] = (weights ? weights[pair] : 1) * (relative - share);
}
