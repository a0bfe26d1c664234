// sums[i][j] = sum |queries[i] - rows[listed[i][j]]|^POWER, in double precision, for a POWER of 1
// or 2. A listed -1 is padding, and gives infinity. One warp per pair (i, j).

template <typename T, int POWER>
__global__ void difference_sums(const T* queries, const T* rows, const long long* listed,
                                long long n_queries, long long n_listed, long long n_columns,
                                double* sums) {
  const int lane = threadIdx.x % WARP_SIZE;
  const long long pair = global_thread() / WARP_SIZE;
  if (pair >= n_queries * n_listed) return;
  if (listed[pair] < 0) {
    if (lane == 0) sums[pair] = infinity<double>();
    return;
  }
  const T* query = queries + pair / n_listed * n_columns;
  const T* row = rows + listed[pair] * n_columns;

  double sum = 0;
  for (long long column = lane; column < n_columns; column += WARP_SIZE) {
    const double difference = (double)query[column] - (double)row[column];
    sum += POWER == 1 ? fabs(difference) : difference * difference;
  }
  sum = warp_sum(sum);
  if (lane == 0) sums[pair] = sum;
}
