// One level of a merge tree for isotonic regression, in place. The sequence consists of parts of
// `part_length` values, each already isotonic. One thread merges `fan_in` adjacent parts.

#include "pooling.cuh"

__global__ void isotonic(double* means, double* weights, long long* other_ends, long long length,
                         long long part_length, long long fan_in) {
  const long long start = global_thread() * fan_in * part_length;
  for (long long part = 1; part < fan_in && start + part * part_length < length; ++part) {
    const long long boundary = start + part * part_length;
    const long long stop = boundary + part_length < length ? boundary + part_length : length;
    merge_isotonic_parts(means, weights, other_ends, start, boundary, stop);
  }
}
