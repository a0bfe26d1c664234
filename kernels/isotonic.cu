// One level of isotonic regression by pooling adjacent violators, which is right in any order.
//
// The sequence is cut into parts of `part_length` values. Each part already rises, and holds its
// blocks at its start: their means, masses and the positions where they end. One thread pools
// `fan_in` parts into one, in place. With no `counts`, each part is a single value.

__global__ void isotonic(double* means, double* masses, long long* ends, long long length,
                         long long part_length, long long fan_in, const long long* counts,
                         long long* pooled_counts) {
  const long long group = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  const long long first = group * fan_in * part_length;
  if (first >= length) return;

  long long top = first;
  for (long long part = group * fan_in; part < (group + 1) * fan_in; ++part) {
    const long long start = part * part_length;
    if (start >= length) break;
    for (long long block = start; block < start + (counts ? counts[part] : 1); ++block) {
      double mean = means[block], mass = masses[block];
      const long long end = ends[block];
      while (top > first && means[top - 1] >= mean) {
        --top;
        mass += masses[top];
        mean += (means[top] - mean) * (masses[top] / mass);
      }
      means[top] = mean;
      masses[top] = mass;
      ends[top++] = end;
    }
  }
  pooled_counts[group] = top - first;
}
