// One level of isotonic regression. The sequence is cut into parts of `part_length` values, each of
// which already rises. One thread joins `fan_in` parts.

#include "pooling.cuh"

__global__ void isotonic(double* means, double* masses, long long* other_ends, long long length,
                         long long part_length, long long fan_in) {
  const long long start = thread_number() * fan_in * part_length;
  for (long long part = 1; part < fan_in && start + part * part_length < length; ++part) {
    const long long joint = start + part * part_length;
    const long long stop = joint + part_length < length ? joint + part_length : length;
    join_rising_parts(means, masses, other_ends, start, joint, stop);
  }
}
