// Hashes each place, counted from `first`, into (-1, 1). One thread per value.

__device__ inline unsigned mixed(unsigned state, unsigned factor) {
  state *= factor;
  return state ^ (state >> 15);
}

__global__ void noise(long long first, long long length, double* values) {
  const long long place = thread_number();
  if (place >= length) return;
  const unsigned state = mixed(mixed(mixed(first + place, 0x2C1B3C6D), 0x297A2D39), 0x45D9F3B);
  values[place] = state * 0x1p-31 - 1;
}
