// Counter-based noise: values[i] is a hash of `first + i`, scaled to [-1, 1). It equals `Ops.noise`
// bit for bit. One thread per value.

// One multiply-xorshift round.
__device__ inline unsigned mix(unsigned state, unsigned multiplier) {
  state *= multiplier;
  return state ^ (state >> 15);
}

__global__ void noise(long long first, long long length, double* values) {
  const long long i = global_thread();
  if (i >= length) return;
  unsigned state = first + i;
  state = mix(state, 0x2C1B3C6D);
  state = mix(state, 0x297A2D39);
  state = mix(state, 0x45D9F3B);
  values[i] = state * 0x1p-31 - 1;
}
