// For each listed pair (i, j), adds the force strength * (x_i - x_j) to sums[i] and subtracts it
// from sums[j]. One thread per pair, which is packed as i << 32 | j.
//
// Atomic sums of floats are not reproducible, so the sums are in fixed point, and it is launched
// twice. With null `sums`, it finds the `largest` absolute component of any force. Then it adds the
// forces as integers, in units of largest * resolution.

__global__ void pair_gradient(const double* points, long long n_axes, const long long* pairs,
                              const double* strengths, long long n_pairs, double resolution,
                              double* largest, long long* sums) {
  const long long pair = global_thread();
  // Non-negative doubles are in the same order as their bits, read as integers, with NaN last.
  long long largest_bits = 0;
  for (long long axis = 0; axis < n_axes && pair < n_pairs; ++axis) {
    const long long first = (pairs[pair] >> 32) * n_axes + axis;
    const long long second = (pairs[pair] & 0xffffffff) * n_axes + axis;
    const double force = strengths[pair] * (points[first] - points[second]);
    if (!sums) {
      const long long bits = __double_as_longlong(fabs(force));
      largest_bits = bits > largest_bits ? bits : largest_bits;
    } else if (force != 0) {
      const unsigned long long units = __double2ll_rn(force / (*largest * resolution));
      atomicAdd((unsigned long long*)sums + first, units);
      atomicAdd((unsigned long long*)sums + second, -units);
    }
  }
  if (sums) return;

  largest_bits = warp_max(largest_bits);
  if (threadIdx.x % WARP_SIZE == 0 && largest_bits > __ldcg((long long*)largest)) {
    atomicMax((long long*)largest, largest_bits);
  }
}
