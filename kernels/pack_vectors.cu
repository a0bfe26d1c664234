// Copies a strided float64 block into the `vectors` of triangle_pass.cu: row-major, of type T, and
// padded with zeros to `width` columns. One thread per value.
//
// If `is_shifted`, the first row is subtracted from every row, so that rounding to T does not lose
// the differences between points that are far from the origin.

template <typename T>
__global__ void pack_vectors(const double* block, long long n_rows, long long n_columns,
                             long long row_stride, long long column_stride, long long is_shifted,
                             long long width, T* vectors) {
  const long long index = global_thread();
  if (index >= n_rows * width) return;
  const long long row = index / width;
  const long long column = index % width;

  double value = 0;
  if (column < n_columns) {
    const double* const first = block + column * column_stride;
    value = first[row * row_stride] - (is_shifted ? *first : 0);
  }
  vectors[index] = value;
}
