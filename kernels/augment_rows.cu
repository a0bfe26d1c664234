// Writes each row x, less an origin, as [scale x, factor |x|^2, factor], or with the last two
// swapped. The differences are rounded once, and their squares summed after that. One warp per row.

template <typename T, typename Result>
__global__ void augment_rows(const T* rows, const double* origin, long long n_rows,
                             long long n_columns, double scale, double factor,
                             long long has_squares_last, Result* result) {
  const int lane = threadIdx.x % 32;
  const long long row = thread_number() / 32;
  if (row >= n_rows) return;
  Result* const own = result + row * (n_columns + 2);
  double squares = 0;
  for (long long column = lane; column < n_columns; column += 32) {
    const Result gap = rows[row * n_columns + column] - origin[column];
    own[column] = Result(scale) * gap;
    squares += double(gap) * gap;
  }
  squares = warp_sum(squares);
  if (lane != 0) return;
  own[n_columns + has_squares_last] = factor * squares;
  own[n_columns + !has_squares_last] = factor;
}
