// One pass over the lower triangle of a symmetric matrix, in which each entry (i, j) adds to the
// sums of both point i and point j. The template's Operation says what is added.
//
// A launch reads the rows [first_point, size). They are stored as panels of `panel_height` rows,
// each of which ends at its diagonal block. Unless there is only one panel, that height is a
// multiple of BATCH.
//
// Each point has `width` inputs in `vectors`, and gets as many sums. A block reads one tile, for
// one group of those inputs: blockIdx.y picks the tile's rows, and blockIdx.x its columns and the
// group. A thread keeps a few columns and walks down the rows. The tile's partial sums go to
// row_parts[tile column][row] and column_parts[tile row][column], which sum_parts.cu adds up.

#include "triangle_tiles.cuh"

constexpr int PRODUCT_GROUP = 8;
constexpr int STRESS_GROUP = 4;

// The product of the matrix with a group of vectors.
struct Product {
  static constexpr int GROUP = PRODUCT_GROUP;

  template <typename T>
  __device__ static void add(T entry, bool is_below, bool is_diagonal, const T* row_inputs,
                             const T* column_inputs, T* row_sums, T* column_sums) {
    if (is_diagonal) entry /= 2;  // since both sums below belong to the same point
#pragma unroll
    for (int i = 0; i < GROUP; ++i) {
      row_sums[i] += entry * column_inputs[i];
      column_sums[i] += entry * row_inputs[i];
    }
  }
};

// MDS's stress, sum (|x_i - x_j| - target)^2, where the matrix holds the targets and the inputs are
// coordinates. A point's first AXES sums are half its gradient, and its last is its row's stress.
struct Stress {
  static constexpr int GROUP = STRESS_GROUP;
  static constexpr int AXES = GROUP - 1;

  template <typename T>
  __device__ static void add(T target, bool is_below, bool is_diagonal, const T* row_inputs,
                             const T* column_inputs, T* row_sums, T* column_sums) {
    T differences[AXES];
    T squared = 0;
#pragma unroll
    for (int i = 0; i < AXES; ++i) {
      differences[i] = row_inputs[i] - column_inputs[i];
      squared += differences[i] * differences[i];
    }
    const T inverse_distance = squared > 0 ? rsqrt(squared) : 0;
    const T residual = is_below ? squared * inverse_distance - target : 0;
    const T strength = residual * inverse_distance;
#pragma unroll
    for (int i = 0; i < AXES; ++i) {
      row_sums[i] += strength * differences[i];
      column_sums[i] -= strength * differences[i];
    }
    row_sums[AXES] += residual * residual;
  }
};

// A reduce-scatter by recursive halving. Called with HALF = 16, it sums each of the 32 values over
// the warp, and leaves the sum of values[i] in values[0] of lane i.
template <int HALF, typename T>
__device__ void reduce_scatter(T (&values)[WARP_SIZE]) {
  const bool keeps_upper = threadIdx.x & HALF;
#pragma unroll
  for (int i = 0; i < HALF; ++i) {
    const T lower = values[i];
    const T upper = values[i + HALF];
    const T kept = keeps_upper ? upper : lower;
    const T sent = keeps_upper ? lower : upper;
    values[i] = kept + __shfl_xor_sync(ALL_LANES, sent, HALF);
  }
  if constexpr (HALF > 1) reduce_scatter<HALF / 2>(values);
}

template <typename T, typename Operation>
__global__ void __launch_bounds__(TILE_THREADS, 3)
    triangle_pass(const T* const* panels, long long panel_height, long long first_point,
                  long long size, const T* __restrict__ vectors, long long width, T* row_parts,
                  T* column_parts) {
  constexpr int GROUP = Operation::GROUP;
  constexpr int BATCH = WARP_SIZE / GROUP;  // rows at a time, whose sums fill one reduce-scatter
  constexpr int OWN_COLUMNS = PACK_SIZE<T>;  // of each thread, WARP_SIZE apart
  constexpr int ROWS = TILE_ROWS<T>;
  constexpr int COLUMNS = TILE_COLUMNS<T>;
  static_assert(TILE_THREADS == 4 * WARP_SIZE, "the last step adds the sums of four warps");
  struct alignas(PACK_BYTES) Group {
    T at[GROUP];
  };
  __shared__ T by_warp[4][ROWS * GROUP];

  // The groups of one tile are adjacent blocks, so that all but the first find it in the cache.
  const int lane = threadIdx.x % WARP_SIZE;
  const int warp = threadIdx.x / WARP_SIZE;
  const int n_groups = width / GROUP;
  const int first_input = blockIdx.x % n_groups * GROUP;
  const long long tile_column = blockIdx.x / n_groups;
  const long long tile_row = blockIdx.y;
  const long long first_row = tile_row * ROWS;  // counted from `first_point`
  const long long first_column = tile_column * COLUMNS + warp * WARP_SIZE * OWN_COLUMNS;
  const long long height = size - first_point;
  if (tile_column * COLUMNS >= first_point + first_row + ROWS) return;  // above the diagonal

  const auto inputs_of = [&](long long point) {
    return *(const Group*)(vectors + (point < size ? point : 0) * width + first_input);
  };
  Group column_inputs[OWN_COLUMNS];
  Group column_sums[OWN_COLUMNS] = {};
#pragma unroll
  for (int j = 0; j < OWN_COLUMNS; ++j) {
    column_inputs[j] = inputs_of(first_column + WARP_SIZE * j + lane);
  }

  for (int batch = 0; batch < ROWS; batch += BATCH) {
    const long long row = first_row + batch;
    const long long point = first_point + row;
    const int to_diagonal = point - first_column - lane;  // from this thread's first column
    const int n_rows_left = height - row;
    T row_sums[BATCH * GROUP] = {};
    if (n_rows_left > 0 && point + BATCH > first_column) {
      const long long panel = unsigned(row) / unsigned(panel_height);
      const long long panel_stop = first_point + (panel + 1) * panel_height;
      const long long stride = panel_stop < size ? panel_stop : size;
      const T* const corner =
          panels[panel] + (row - panel * panel_height) * stride + first_column + lane;

      // All loads come before the arithmetic, so that they are in flight together.
      T entries[BATCH][OWN_COLUMNS];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
#pragma unroll
        for (int j = 0; j < OWN_COLUMNS; ++j) {
          const bool is_stored = i < n_rows_left && WARP_SIZE * j <= to_diagonal + i;
          entries[i][j] = is_stored ? __ldg(corner + i * stride + WARP_SIZE * j) : 0;
        }
      }
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        const Group row_inputs = inputs_of(point + i);
#pragma unroll
        for (int j = 0; j < OWN_COLUMNS; ++j) {
          const T entry = entries[i][j];
          const bool is_below = i < n_rows_left && WARP_SIZE * j < to_diagonal + i;
          const bool is_diagonal = WARP_SIZE * j == to_diagonal + i;
          Operation::add(entry, is_below, is_diagonal, row_inputs.at, column_inputs[j].at,
                         row_sums + i * GROUP, column_sums[j].at);
        }
      }
      reduce_scatter<WARP_SIZE / 2>(row_sums);
    }
    by_warp[warp][batch * GROUP + lane] = row_sums[0];
  }

#pragma unroll
  for (int j = 0; j < OWN_COLUMNS; ++j) {
    const long long column = first_column + WARP_SIZE * j + lane;
    if (column < size) {
      *(Group*)(column_parts + (tile_row * size + column) * width + first_input) = column_sums[j];
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < ROWS * GROUP && first_row + i / GROUP < height; i += TILE_THREADS) {
    row_parts[(tile_column * height + first_row + i / GROUP) * width + first_input + i % GROUP] =
        (by_warp[0][i] + by_warp[1][i]) + (by_warp[2][i] + by_warp[3][i]);
  }
}
