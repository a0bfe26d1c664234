// Augments rows so that one matrix product gives their squared distances. With x = row - origin, it
// writes [scale x, factor |x|^2, factor], and swaps the last two entries if `has_norm_last`.
// One warp per row.
//
// |x|^2 is summed after x is rounded to the result's type, so that it agrees with the product.

template <typename T, typename Result>
__global__ void augment_rows(const T* rows, const double* origin, long long n_rows,
                             long long n_columns, double scale, double factor,
                             long long has_norm_last, Result* result) {
  const int lane = threadIdx.x % WARP_SIZE;
  const long long row = global_thread() / WARP_SIZE;
  if (row >= n_rows) return;
  Result* const augmented = result + row * (n_columns + 2);

  double squares = 0;
  for (long long column = lane; column < n_columns; column += WARP_SIZE) {
    const Result x = rows[row * n_columns + column] - origin[column];
    augmented[column] = Result(scale) * x;
    squares += double(x) * x;
  }
  squares = warp_sum(squares);

  if (lane != 0) return;
  augmented[n_columns + has_norm_last] = factor * squares;
  augmented[n_columns + !has_norm_last] = factor;
}
