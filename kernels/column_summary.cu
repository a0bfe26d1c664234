// Each column's sum, sum of squares, minimum and maximum, in one pass over a table. A NaN shows in
// the sum of squares.
//
// A block's threads form a grid that is `block_columns` wide. blockIdx.x picks its columns, and
// blockIdx.y an interleaved share of the rows. It writes the four statistics of that share to
// `parts`, of shape (gridDim.y, 4, width), and the host combines the shares.

constexpr int THREADS = 256;

template <typename T>
__global__ void __launch_bounds__(THREADS)
    column_summary(const T* __restrict__ table, long long n_rows, long long width,
                   long long block_columns, double* parts) {
  __shared__ double by_thread[4][THREADS];
  const int block_width = block_columns;  // in 32 bits, which divide faster
  const int block_height = THREADS / block_width;
  const int thread_row = threadIdx.x / block_width;
  const long long column = blockIdx.x * block_columns + threadIdx.x % block_width;
  const bool has_column = thread_row < block_height && column < width;

  double sum = 0;
  double squares = 0;
  T own_min = infinity<T>();
  T own_max = -infinity<T>();
  const long long first_row = has_column ? blockIdx.y * block_height + thread_row : n_rows;
#pragma unroll 8
  for (long long row = first_row; row < n_rows; row += gridDim.y * block_height) {
    const T value = table[row * width + column];
    sum += value;
    squares += double(value) * value;
    own_min = fmin(own_min, value);
    own_max = fmax(own_max, value);
  }
  by_thread[0][threadIdx.x] = sum;
  by_thread[1][threadIdx.x] = squares;
  by_thread[2][threadIdx.x] = own_min;
  by_thread[3][threadIdx.x] = own_max;
  __syncthreads();
  if (!has_column || thread_row > 0) return;

  // The first thread of each column combines the results of the others.
  double minimum = own_min;
  double maximum = own_max;
  for (int other = threadIdx.x + block_width; other < block_height * block_width;
       other += block_width) {
    sum += by_thread[0][other];
    squares += by_thread[1][other];
    minimum = fmin(minimum, by_thread[2][other]);
    maximum = fmax(maximum, by_thread[3][other]);
  }
  double* const part = parts + blockIdx.y * 4 * width + column;
  part[0] = sum;
  part[width] = squares;
  part[2 * width] = minimum;
  part[3 * width] = maximum;
}
