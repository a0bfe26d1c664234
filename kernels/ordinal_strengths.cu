// Replaces each pair's error e by its strength in the gradient of non-metric stress:
// weight * (e / distance - share). One thread per pair.

__global__ void ordinal_strengths(const double* distances, const double* weights, double share,
                                  long long n_pairs, double* errors) {
  const long long pair = thread_number();
  if (pair >= n_pairs) return;
  const double relative = distances[pair] > 0 ? errors[pair] / distances[pair] : 0;
  errors[pair] = (weights ? weights[pair] : 1) * (relative - share);
}
