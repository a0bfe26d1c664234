// The isotonic regression of each tile of a sequence, in shared memory. One block per tile. Noisy
// values leave a few pooled blocks of each, so the sequence shrinks about a hundredfold.
//
// A first launch, with no `offsets`, counts each tile's blocks, after a leading zero. A second,
// given their running total, lists the blocks. A block's end is the place after its last value in
// the first sequence. With no `weights` each value weighs 1, and with no `ends` it is its own block.

#include "pooling.cuh"

constexpr int TILE = 2048;

__global__ void pool_tiles(const double* values, const double* weights, const long long* ends,
                           long long length, long long* counts, const long long* offsets,
                           double* pooled_means, double* pooled_masses, long long* pooled_ends) {
  __shared__ double means[TILE], masses[TILE];
  __shared__ int other_ends[TILE];
  const long long first = (long long)blockIdx.x * TILE;
  const int size = length - first < TILE ? length - first : TILE;
  for (int place = threadIdx.x; place < size; place += blockDim.x) {
    means[place] = values[first + place];
    masses[place] = weights ? weights[first + place] : 1;
    other_ends[place] = place;
  }
  for (int part = 1; part < size; part *= 2) {
    __syncthreads();
    for (int start = 2 * part * threadIdx.x; start + part < size; start += 2 * part * blockDim.x) {
      const int stop = start + 2 * part < size ? start + 2 * part : size;
      join_rising_parts(means, masses, other_ends, start, start + part, stop);
    }
  }
  __syncthreads();
  if (threadIdx.x > 0) return;

  const long long offset = offsets ? offsets[blockIdx.x] : 0;
  int count = 0;
  for (int place = 0; place < size; place = other_ends[place] + 1, ++count) {
    if (!offsets) continue;
    const long long last = first + other_ends[place];
    pooled_means[offset + count] = means[place];
    pooled_masses[offset + count] = masses[place];
    pooled_ends[offset + count] = ends ? ends[last] : last + 1;
  }
  if (offsets) return;
  if (blockIdx.x == 0) counts[0] = 0;
  counts[1 + blockIdx.x] = count;
}
