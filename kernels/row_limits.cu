// Prepares pair_tiles<FILTER>: sets each row's limit to the `rank`-th smallest of its `n_groups`
// minima, counting from 1, and the count of its list to zero. One warp per row.

#include "ranks.cuh"

__global__ void row_limits(const float* minima, long long n_rows, long long n_groups,
                           long long rank, float* limits, int* counts) {
  const long long row = global_thread() / WARP_SIZE;
  if (row >= n_rows) return;
  const float* const row_minima = minima + row * n_groups;

  for (int group = threadIdx.x % WARP_SIZE; group < n_groups; group += WARP_SIZE) {
    if (rank_of<float, int>(group, row_minima, nullptr, n_groups) != rank - 1) continue;
    // A limit of zero means that rounding hides the distances, as within a cluster far from the
    // origin. The list would only overflow, so nothing is listed.
    limits[row] = row_minima[group] > 0 ? row_minima[group] : -infinity<float>();
    counts[row] = 0;
  }
}
