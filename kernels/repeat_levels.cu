// Run-length decoding: values[i] = levels[j] for ends[j - 1] <= i < ends[j]. One thread per value.

__global__ void repeat_levels(const double* levels, const long long* ends, long long n_levels,
                              long long length, double* values) {
  const long long i = global_thread();
  if (i < length) values[i] = levels[upper_bound(ends, n_levels, i)];
}
