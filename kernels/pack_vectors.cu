// Copies a block of any layout into the `vectors` of triangle_pass.cu: row-major, of its type, and
// padded with zeros to `width`. If `is_shifted`, the first row is subtracted. One thread per value.

template <typename T>
__global__ void pack_vectors(const double* block, long long n_rows, long long n_columns,
                             long long row_stride, long long column_stride, long long is_shifted,
                             long long width, T* vectors) {
  const long long place = thread_number();
  if (place >= n_rows * width) return;
  const long long row = place / width, column = place % width;
  double value = 0;
  if (column < n_columns) {
    const double* const first = block + column * column_stride;
    value = first[row * row_stride] - (is_shifted ? *first : 0);
  }
  vectors[place] = value;
}
