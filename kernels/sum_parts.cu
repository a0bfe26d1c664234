// Adds up in double precision what the blocks of triangle_pass.cu have written for each point, from
// the matrix's rows `first_row` to `size`. Blocks above the diagonal have written nothing. One
// thread per point and value.
//
// The first `n_kept` values go to `sums`, times a factor, and the last to `lasts` if that is given.
// Rows before `first_row` are there already, from the earlier rows of the matrix, and are added to.

#include "triangle_tiles.cuh"

template <typename T>
__global__ void sum_parts(const T* __restrict__ row_parts, const T* __restrict__ column_parts,
                          long long first_row, long long size, long long width, long long n_kept,
                          double factor, double* sums, double* lasts) {
  const long long place = thread_number(), height = size - first_row;
  if (place >= size * width) return;
  const long long point = place / width, value = place % width;
  const bool is_kept = value < n_kept, is_new = point >= first_row;
  if (!is_kept && !(lasts && value == width - 1)) return;

  double sum = 0;
  const long long n_across = is_new ? point / TILE_COLUMNS<T> + 1 : 0;
#pragma unroll 8
  for (long long across = 0; across < n_across; ++across) {
    sum += row_parts[(across * height + point - first_row) * width + value];
  }
  const long long n_down = (height + TILE_ROWS<T> - 1) / TILE_ROWS<T>;
#pragma unroll 8
  for (long long down = is_new ? (point - first_row) / TILE_ROWS<T> : 0; down < n_down; ++down) {
    sum += column_parts[down * size * width + place];
  }
  double& total = is_kept ? sums[point * n_kept + value] : lasts[point];
  total = (is_new ? 0 : total) + (is_kept ? factor * sum : sum);
}
