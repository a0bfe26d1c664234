// The Euclidean distance of each listed pair of points (i, j), which is packed as i << 32 | j.
// One thread per pair.

__global__ void pair_lengths(const double* points, long long n_axes, const long long* pairs,
                             long long n_pairs, double* lengths) {
  const long long pair = global_thread();
  if (pair >= n_pairs) return;
  const long long first = pairs[pair] >> 32;
  const long long second = pairs[pair] & 0xffffffff;

  double squared = 0;
  for (long long axis = 0; axis < n_axes; ++axis) {
    const double difference = points[first * n_axes + axis] - points[second * n_axes + axis];
    squared += difference * difference;
  }
  lengths[pair] = sqrt(squared);
}
