// Sets each row's limit for pair_tiles<FILTER> to the `rank`-th least of its minima, and empties
// its list. One warp per row.

#include "ranks.cuh"

__global__ void row_limits(const float* minima, long long n_rows, long long n_groups,
                           long long rank, float* limits, int* counts) {
  const long long row = thread_number() / 32;
  if (row >= n_rows) return;
  const float* const own = minima + row * n_groups;
  for (int group = threadIdx.x % 32; group < n_groups; group += 32) {
    if (rank_of<float, int>(group, own, nullptr, n_groups) != rank - 1) continue;
    // Where rounding hides the distances, as in far clusters, a list would only overflow.
    limits[row] = own[group] > 0 ? own[group] : -infinity<float>();
    counts[row] = 0;
  }
}
