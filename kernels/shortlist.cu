// Keeps the columns of the `count` lowest scores of each list from pair_tiles<FILTER>, filled up
// with -1. One warp per row.
//
// No other column scores below the next score, or failing that the limit. A row's bound is
// factor * that - allowance, or zero if that is more. A list that has overflowed proves nothing.

#include "ranks.cuh"

__global__ void shortlist(const float* scores, const int* columns, const int* counts,
                          const float* limits, long long n_rows, long long capacity,
                          long long count, double factor, double allowance, long long* chosen,
                          double* bounds) {
  const int lane = threadIdx.x % 32;
  const long long row = thread_number() / 32;
  if (row >= n_rows) return;
  scores += row * capacity;
  columns += row * capacity;
  chosen += row * count;
  const bool has_overflowed = counts[row] > capacity;
  const int length = has_overflowed ? 0 : counts[row];
  const auto bound_from = [&](float score) { return fmax(factor * score - allowance, 0.0); };

  for (int place = lane; place < length; place += 32) {
    const int rank = rank_of(place, scores, columns, length);
    if (rank < count) chosen[rank] = columns[place];
    if (rank == count) bounds[row] = bound_from(scores[place]);
  }
  for (int rank = length + lane; rank < count; rank += 32) chosen[rank] = -1;
  if (lane == 0 && length <= count) bounds[row] = has_overflowed ? 0 : bound_from(limits[row]);
}
