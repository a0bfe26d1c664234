// Adds up, in double precision, the partial sums that triangle_pass.cu has written for the matrix's
// rows [first_row, size). It skips the tiles above the diagonal, which have written nothing. One
// thread for each of the `width` sums of each point.
//
// A point's first `n_kept` sums go to `sums`, times `factor`. Its last goes to `last_sums`, unless
// that is null. Points before `first_row` have totals from earlier launches, which are added to.

#include "triangle_tiles.cuh"

template <typename T>
__global__ void sum_parts(const T* __restrict__ row_parts, const T* __restrict__ column_parts,
                          long long first_row, long long size, long long width, long long n_kept,
                          double factor, double* sums, double* last_sums) {
  const long long index = global_thread();
  const long long height = size - first_row;
  if (index >= size * width) return;
  const long long point = index / width;
  const long long component = index % width;
  const bool is_kept = component < n_kept;
  const bool is_new = point >= first_row;
  if (!is_kept && !(last_sums && component == width - 1)) return;

  // Along the point's row, up to the diagonal.
  double sum = 0;
  const long long n_tile_columns = is_new ? point / TILE_COLUMNS<T> + 1 : 0;
#pragma unroll 8
  for (long long tile_column = 0; tile_column < n_tile_columns; ++tile_column) {
    sum += row_parts[(tile_column * height + point - first_row) * width + component];
  }

  // Down the point's column, from the diagonal.
  const long long n_tile_rows = (height + TILE_ROWS<T> - 1) / TILE_ROWS<T>;
  const long long first_tile_row = is_new ? (point - first_row) / TILE_ROWS<T> : 0;
#pragma unroll 8
  for (long long tile_row = first_tile_row; tile_row < n_tile_rows; ++tile_row) {
    sum += column_parts[tile_row * size * width + index];
  }

  double& total = is_kept ? sums[point * n_kept + component] : last_sums[point];
  total = (is_new ? 0 : total) + (is_kept ? factor * sum : sum);
}
