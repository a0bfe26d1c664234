// Recomputes the squared distances in `tile`, (n_queries, n_rows), that are at most their query's
// limit, where |x|^2 + |y|^2 - 2 x.y has lost digits. It sums (x - y)^2 in double precision.
//
// One warp scans ENTRIES_PER_WARP entries of one query, and its lanes share each such sum.

constexpr int ENTRIES_PER_WARP = 1024;

template <typename Entry, typename T>
__global__ void refine_distances(Entry* tile, const Entry* limits, const T* queries, const T* rows,
                                 long long n_queries, long long n_rows, long long n_columns) {
  const int lane = threadIdx.x % WARP_SIZE;
  const long long warp = global_thread() / WARP_SIZE;
  const long long warps_per_query = (n_rows + ENTRIES_PER_WARP - 1) / ENTRIES_PER_WARP;
  if (warp >= n_queries * warps_per_query) return;
  const long long query = warp / warps_per_query;
  const long long first = warp % warps_per_query * ENTRIES_PER_WARP;
  Entry* entries = tile + query * n_rows;

  for (long long start = first; start < first + ENTRIES_PER_WARP && start < n_rows;
       start += WARP_SIZE) {
    const bool is_small = start + lane < n_rows && entries[start + lane] <= limits[query];
    for (unsigned lanes = __ballot_sync(ALL_LANES, is_small); lanes; lanes &= lanes - 1) {
      const int next = __ffs(lanes) - 1;
      double sum = 0;
      for (long long column = lane; column < n_columns; column += WARP_SIZE) {
        const double difference = (double)queries[query * n_columns + column] -
                                  (double)rows[(start + next) * n_columns + column];
        sum += difference * difference;
      }
      sum = warp_sum(sum);
      if (lane == next) entries[start + lane] = (Entry)sum;
    }
  }
}
