// Each column's sum, sum of squares, lowest value and highest value, in one pass over a table.
//
// A block takes `lanes` adjacent columns, and a share of the rows that blockIdx.y picks. It writes
// those four rows of `parts`, and the caller combines the shares. NaN shows in the sum of squares.

constexpr int BLOCK = 256;

template <typename T>
__global__ void __launch_bounds__(BLOCK)
    column_summary(const T* __restrict__ table, long long n_rows, long long width, long long lanes,
                   double* parts) {
  __shared__ double by_thread[4][BLOCK];
  const int n_lanes = lanes, n_levels = BLOCK / n_lanes, level = threadIdx.x / n_lanes;
  const long long column = blockIdx.x * lanes + threadIdx.x % n_lanes;
  const bool has_column = level < n_levels && column < width;

  double sum = 0, squares = 0;
  T low = infinity<T>(), high = -infinity<T>();
  const long long first_row = has_column ? blockIdx.y * n_levels + level : n_rows;
#pragma unroll 8
  for (long long row = first_row; row < n_rows; row += gridDim.y * n_levels) {
    const T value = table[row * width + column];
    sum += value;
    squares += double(value) * value;
    low = fmin(low, value);
    high = fmax(high, value);
  }
  by_thread[0][threadIdx.x] = sum;
  by_thread[1][threadIdx.x] = squares;
  by_thread[2][threadIdx.x] = low;
  by_thread[3][threadIdx.x] = high;
  __syncthreads();
  if (!has_column || level > 0) return;

  double lowest = low, highest = high;
  for (int other = threadIdx.x + n_lanes; other < n_levels * n_lanes; other += n_lanes) {
    sum += by_thread[0][other];
    squares += by_thread[1][other];
    lowest = fmin(lowest, by_thread[2][other]);
    highest = fmax(highest, by_thread[3][other]);
  }
  double* const part = parts + blockIdx.y * 4 * width + column;
  part[0] = sum;
  part[width] = squares;
  part[2 * width] = lowest;
  part[3 * width] = highest;
}
