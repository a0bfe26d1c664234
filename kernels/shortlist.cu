// Writes to `chosen` the columns of the `count` lowest scores in each list from pair_tiles<FILTER>,
// padded with -1. One warp per row.
//
// No other column scores below s, the list's next score, or its limit if it has no more. So
// bounds[row] = max(factor * s - allowance, 0) is a lower bound on their squared distances. A list
// that has overflowed is incomplete, so it gives no columns and a bound of zero.

#include "ranks.cuh"

__global__ void shortlist(const float* scores, const int* columns, const int* counts,
                          const float* limits, long long n_rows, long long capacity,
                          long long count, double factor, double allowance, long long* chosen,
                          double* bounds) {
  const int lane = threadIdx.x % WARP_SIZE;
  const long long row = global_thread() / WARP_SIZE;
  if (row >= n_rows) return;
  scores += row * capacity;
  columns += row * capacity;
  chosen += row * count;
  const bool has_overflowed = counts[row] > capacity;
  const int length = has_overflowed ? 0 : counts[row];
  const auto bound_from = [&](float score) { return fmax(factor * score - allowance, 0.0); };

  for (int i = lane; i < length; i += WARP_SIZE) {
    const int rank = rank_of(i, scores, columns, length);
    if (rank < count) chosen[rank] = columns[i];
    if (rank == count) bounds[row] = bound_from(scores[i]);
  }
  for (int rank = length + lane; rank < count; rank += WARP_SIZE) chosen[rank] = -1;
  if (lane == 0 && length <= count) bounds[row] = has_overflowed ? 0 : bound_from(limits[row]);
}
