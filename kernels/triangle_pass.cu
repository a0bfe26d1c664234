// Reads the rows `first_point` to `size` of a symmetric matrix once, up to the diagonal, and lets
// each entry serve both its row and its column. They are stored as panels of `panel_height` rows,
// which end at the diagonal block. That height is a multiple of 8, unless there is only one panel.
//
// Each row and column has `width` values in `vectors`, and gets as many sums. A block of 128
// threads makes the sums of one group of them, over a tile. sum_parts.cu adds up these parts.

#include "triangle_tiles.cuh"

// The product with 8 vectors.
struct Product {
  static constexpr int GROUP = 8;

  template <typename T>
  __device__ static void add(T entry, bool is_below, bool is_diagonal, const T* of_row,
                             const T* of_column, T* to_row, T* to_column) {
    if (is_diagonal) entry /= 2;  // as it counts twice
#pragma unroll
    for (int i = 0; i < GROUP; ++i)
      to_row[i] += entry * of_column[i], to_column[i] += entry * of_row[i];
  }
};

// Half the gradient of the stress of points with 3 coordinates, and then a row's stress.
struct Stress {
  static constexpr int GROUP = 4, AXES = 3;

  template <typename T>
  __device__ static void add(T target, bool is_below, bool is_diagonal, const T* of_row,
                             const T* of_column, T* to_row, T* to_column) {
    T gaps[AXES], squared = 0;
#pragma unroll
    for (int i = 0; i < AXES; ++i) gaps[i] = of_row[i] - of_column[i], squared += gaps[i] * gaps[i];
    const T inverse = squared > 0 ? rsqrt(squared) : 0;
    const T excess = is_below ? squared * inverse - target : 0, strength = excess * inverse;
#pragma unroll
    for (int i = 0; i < AXES; ++i)
      to_row[i] += strength * gaps[i], to_column[i] -= strength * gaps[i];
    to_row[AXES] += excess * excess;
  }
};

// Sums each of 2 * HALF values over the warp. Lane i ends with the sum of value i, as its first.
template <int HALF, typename T>
__device__ void scatter_sums(T (&values)[32]) {
  const bool is_upper = threadIdx.x & HALF;
#pragma unroll
  for (int i = 0; i < HALF; ++i) {
    const T lower = values[i], upper = values[i + HALF];
    values[i] =
        (is_upper ? upper : lower) + __shfl_xor_sync(ALL_LANES, is_upper ? lower : upper, HALF);
  }
  if constexpr (HALF > 1) scatter_sums<HALF / 2>(values);
}

template <typename T, typename Use>
__global__ void __launch_bounds__(128, 3)
    triangle_pass(const T* const* panels, long long panel_height, long long first_point,
                  long long size, const T* __restrict__ vectors, long long width, T* row_parts,
                  T* column_parts) {
  constexpr int GROUP = Use::GROUP, BATCH = 32 / GROUP;  // rows at a time
  constexpr int EACH = 16 / sizeof(T), COLUMNS = TILE_COLUMNS<T>, ROWS = TILE_ROWS<T>;
  struct alignas(16) Values {
    T at[GROUP];
  };
  __shared__ T by_warp[4][ROWS * GROUP];

  // The groups of one part are adjacent blocks, so that all but the first find it in the cache.
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, n_groups = width / GROUP;
  const int first_value = blockIdx.x % n_groups * GROUP;
  const long long across = blockIdx.x / n_groups, down = blockIdx.y;
  const long long first_row = down * ROWS, first_column = across * COLUMNS + warp * 32 * EACH;
  const long long height = size - first_point;
  if (across * COLUMNS >= first_point + first_row + ROWS) return;  // it is above the diagonal
  const auto values_of = [&](long long point) {
    return *(const Values*)(vectors + (point < size ? point : 0) * width + first_value);
  };

  Values of_columns[EACH], to_columns[EACH] = {};
#pragma unroll
  for (int j = 0; j < EACH; ++j) of_columns[j] = values_of(first_column + 32 * j + lane);

  for (int batch = 0; batch < ROWS; batch += BATCH) {
    const long long row = first_row + batch, point = first_point + row;
    const int to_diagonal = point - first_column - lane, n_left = height - row;
    T to_rows[32] = {};
    if (n_left > 0 && point + BATCH > first_column) {
      const long long panel = unsigned(row) / unsigned(panel_height);
      const long long full_width = first_point + (panel + 1) * panel_height;
      const long long stride = full_width < size ? full_width : size;
      const T* const corner =
          panels[panel] + (row - panel * panel_height) * stride + first_column + lane;
      T entries[BATCH][EACH];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
          const bool is_stored = i < n_left && 32 * j <= to_diagonal + i;
          entries[i][j] = is_stored ? __ldg(corner + i * stride + 32 * j) : 0;
        }
      }
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        const Values of_row = values_of(point + i);
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
          Use::add(entries[i][j], i < n_left && 32 * j < to_diagonal + i, 32 * j == to_diagonal + i,
                   of_row.at, of_columns[j].at, to_rows + i * GROUP, to_columns[j].at);
        }
      }
      scatter_sums<16>(to_rows);
    }
    by_warp[warp][batch * GROUP + lane] = to_rows[0];
  }

#pragma unroll
  for (int j = 0; j < EACH; ++j) {
    const long long column = first_column + 32 * j + lane;
    if (column < size)
      *(Values*)(column_parts + (down * size + column) * width + first_value) = to_columns[j];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < ROWS * GROUP && first_row + i / GROUP < height; i += 128) {
    row_parts[(across * height + first_row + i / GROUP) * width + first_value + i % GROUP] =
        (by_warp[0][i] + by_warp[1][i]) + (by_warp[2][i] + by_warp[3][i]);
  }
}
