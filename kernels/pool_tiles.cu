// The isotonic regression of each tile of a sequence, by pairwise merges in shared memory. One
// block per tile. A tile of noisy values leaves few pools, so the sequence shrinks about 100 times.
//
// The values may be the pools of an earlier pass, with their `weights` and `ends`. A pool's end is
// the index after its last value in the original sequence. Null `weights` count as 1, and null
// `ends` mean that this is the original sequence.
//
// It is launched twice. With null `offsets`, it writes `counts`: a zero, and then each tile's
// number of pools. With `offsets`, the cumulative sum of `counts`, it writes the pools.

#include "pooling.cuh"

constexpr int TILE = 2048;

__global__ void pool_tiles(const double* values, const double* weights, const long long* ends,
                           long long length, long long* counts, const long long* offsets,
                           double* pool_means, double* pool_weights, long long* pool_ends) {
  __shared__ double tile_means[TILE];
  __shared__ double tile_weights[TILE];
  __shared__ int other_ends[TILE];
  const long long first = (long long)blockIdx.x * TILE;
  const int size = length - first < TILE ? length - first : TILE;
  for (int i = threadIdx.x; i < size; i += blockDim.x) {
    tile_means[i] = values[first + i];
    tile_weights[i] = weights ? weights[first + i] : 1;
    other_ends[i] = i;
  }

  for (int part = 1; part < size; part *= 2) {  // the length of the parts that are isotonic
    __syncthreads();
    for (int start = 2 * part * threadIdx.x; start + part < size; start += 2 * part * blockDim.x) {
      const int stop = start + 2 * part < size ? start + 2 * part : size;
      merge_isotonic_parts(tile_means, tile_weights, other_ends, start, start + part, stop);
    }
  }
  __syncthreads();
  if (threadIdx.x > 0) return;

  const long long offset = offsets ? offsets[blockIdx.x] : 0;
  int count = 0;
  for (int i = 0; i < size; i = other_ends[i] + 1, ++count) {
    if (!offsets) continue;
    const long long last = first + other_ends[i];
    pool_means[offset + count] = tile_means[i];
    pool_weights[offset + count] = tile_weights[i];
    pool_ends[offset + count] = ends ? ends[last] : last + 1;
  }
  if (offsets) return;
  if (blockIdx.x == 0) counts[0] = 0;
  counts[1 + blockIdx.x] = count;
}
