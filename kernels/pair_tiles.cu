// The score t(x) + t(y) - 2 x.y of each pair of rows from to_halves.cu, on tensor cores (sm_80 and
// newer). A block of 256 threads makes 128 x 128 scores, and its ending uses them where they are:
//
// MINIMA   lowers out[row][group] to the least score among that group of columns, or to zero.
// FILTER   lists each score under its row's limit in out[row], and its column in columns[row].
//          If `is_symmetric`, only the lower triangle is made, and serves both rows of a pair.
// Others   write a function of factor * score + shift to out[row][column].
//
// The first two take rows of one part. The rest take two, and their three largest products are as
// accurate as one in float32. `out` has `width` entries to a row.

enum Ending { MINIMA, FILTER, IDENTITY, EXPM1, TANH, POWER };

constexpr int TILE = 128, STEP = 64, STAGES = 3, OPERAND_BYTES = TILE * STEP * 2;

struct Operand {
  const short* halves;
  const float* terms;
  long long first, stop;  // the tile's first row, and the end of all rows

  // Rows beyond the end repeat the last, and score infinity.
  __device__ int clamped(int row) const { return first + row < stop ? row : stop - 1 - first; }
  __device__ float scale(int row) const { return terms[2 * (first + clamped(row))]; }
  __device__ float term(int row) const {
    return first + row < stop ? terms[2 * (first + row) + 1] : infinity<float>();
  }
};

// Where a row's 16-byte chunk lies in shared memory. The XOR keeps eight rows off each other's
// banks.
__device__ inline unsigned swizzled(int row, int chunk) {
  return row * 128 + ((chunk ^ (row & 7)) << 4);
}

__device__ inline void fetch(const Operand& rows, int row_length, int column, unsigned to) {
  const short* const corner = rows.halves + rows.first * row_length + column;
#pragma unroll
  for (int quarter = 0; quarter < 4; ++quarter) {
    const int row = quarter * 32 + threadIdx.x / 8, chunk = threadIdx.x % 8;
    start_copy_of_16_bytes(to + swizzled(row, chunk),
                           corner + (rows.clamped(row) * row_length + chunk * 8));
  }
}

// Each warp sums the products of 64 rows from `down` and 32 columns from `across`. Tensor cores
// truncate each term that they add to a sum, which would bias a long one. So if `IS_ROUNDED`, they
// only add 16 at a time.
template <bool IS_ROUNDED>
__device__ void multiply_stage(unsigned rows, int down, int across, float (&sums)[4][4][4]) {
  const int lane = threadIdx.x % 32;
#pragma unroll(IS_ROUNDED ? 1 : 2)
  for (int chunk = 0; chunk < 8; chunk += 2) {
    unsigned a[4], b[2][4];
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      const int column = across + 16 * n + lane % 8 + lane / 16 * 8;
      load_four_8x8(b[n], rows + OPERAND_BYTES + swizzled(column, chunk + lane / 8 % 2));
    }
#pragma unroll
    for (int m = 0; m < 4; ++m) {
      load_four_8x8(a, rows + swizzled(down + 16 * m + lane % 16, chunk + lane / 16));
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        float part[4] = {};
        const unsigned* const pair = b[n / 2] + n % 2 * 2;
        multiply_add_16x8x16(IS_ROUNDED ? part : sums[m][n], a, pair[0], pair[1]);
#pragma unroll
        for (int i = 0; IS_ROUNDED && i < 4; ++i) sums[m][n][i] += part[i];
      }
    }
  }
}

template <bool IS_SPLIT>
__device__ void multiply(const Operand& left, const Operand& right, int depth, int down, int across,
                         float (&sums)[4][4][4]) {
  const int row_length = IS_SPLIT ? 2 * depth : depth;
  const int length = IS_SPLIT ? 3 * depth : depth;
  const auto stage_of = [](int position) {
    return dynamic_shared_memory() + position / STEP % STAGES * 2 * OPERAND_BYTES;
  };
  // Low by high, high by low, then high by high, whose sum alone is large enough to need rounding.
  const auto start_step = [&](int position) {
    if (position < length) {
      const int column = position < depth        ? position
                         : position < row_length ? position - depth
                                                 : position - row_length;
      const int left_part = IS_SPLIT && position < depth,
                right_part = position >= depth && position < row_length;
      fetch(left, row_length, left_part * depth + column, stage_of(position));
      fetch(right, row_length, right_part * depth + column, stage_of(position) + OPERAND_BYTES);
    }
    close_group_of_copies();
  };
  const auto await_step = [&](int position) {
    await_all_groups_but<1>();
    __syncthreads();
    start_step(position + 2 * STEP);
    return stage_of(position);
  };

  start_step(0);
  start_step(STEP);
  for (int position = 0; position < row_length; position += STEP) {
    multiply_stage<false>(await_step(position), down, across, sums);
  }
  for (int position = row_length; IS_SPLIT && position < length; position += STEP) {
    multiply_stage<true>(await_step(position), down, across, sums);
  }
}

// A list's order differs between runs. Its count goes on beyond its end, which shows an overflow.
__device__ inline void append(int row, int column, float score, int capacity, int* counts,
                              int* columns, float* scores) {
  const int slot = atomicAdd(counts + row, 1);
  const long long place = (long long)row * capacity + slot;
  if (slot < capacity) columns[place] = column, scores[place] = score;
}

template <int ENDING>
__device__ float function_of(float value, int degree) {
  if (ENDING == EXPM1) return expm1f(fminf(value, 0));
  if (ENDING == TANH) return tanhf(value);
  float power = value;
#pragma unroll 1
  for (int times = 1; ENDING == POWER && times < degree; ++times) power *= value;
  return power;
}

// The left rows are those from `first_row` to `stop_row`. Blocks go down these first, so that they
// stay in the cache.
template <int ENDING>
__global__ void __launch_bounds__(256, 2)
    pair_tiles(const short* left_halves, const float* left_terms, long long first_row,
               long long stop_row, const short* right_halves, const float* right_terms,
               long long n_columns, long long depth, double factor, double shift, long long degree,
               long long is_symmetric, const float* limits, int* counts, int* columns,
               long long width, float* out) {
  const unsigned n_down = (stop_row - first_row + TILE - 1) / TILE;
  const Operand left{left_halves, left_terms, first_row + blockIdx.x % n_down * TILE, stop_row};
  const Operand right{right_halves, right_terms, blockIdx.x / n_down * TILE, n_columns};
  if (is_symmetric && right.first > left.first) return;

  const int lane = threadIdx.x % 32, down = threadIdx.x / 128 * 64,
            across = threadIdx.x / 32 % 4 * 32;
  float sums[4][4][4] = {};
  multiply<ENDING >= IDENTITY>(left, right, depth, down, across, sums);

  // A thread holds 8 rows, 8 apart, and 4 pairs of adjacent columns, 8 apart.
  const auto column_at = [&](int j) { return across + lane % 4 * 2 + j / 2 * 8 + j % 2; };
  const float none = -infinity<float>();
  float scales[8], terms[8], column_limits[8];
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    scales[j] = right.scale(column_at(j)), terms[j] = right.term(column_at(j));
    const bool is_mirrored = ENDING == FILTER && is_symmetric && right.first < left.first;
    column_limits[j] = is_mirrored ? limits[right.first + column_at(j)] : none;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int place = down + lane / 4 + 8 * i;
    const long long row = left.first + place;
    const float scale = -2 * left.scale(place), term = left.term(place);
    float scores[8], least = -none;
    bool is_listed = false;
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      scores[j] = sums[i / 2][j / 2][i % 2 * 2 + j % 2] * scales[j] * scale + (term + terms[j]);
      least = fminf(least, scores[j]);
      is_listed |= scores[j] < column_limits[j];
    }
    if (ENDING == MINIMA) {
      least = fminf(least, __shfl_xor_sync(ALL_LANES, least, 1));
      least = fminf(least, __shfl_xor_sync(ALL_LANES, least, 2));
    }
    if (row >= stop_row) continue;

    if (ENDING == MINIMA) {
      const int group = unsigned(right.first + across) / 32 % unsigned(width);
      // Floats that are not negative order as their bits do.
      if (lane % 4 == 0)
        atomicMin((int*)out + row * width + group, __float_as_int(fmaxf(least, 0)));
    } else if (ENDING == FILTER) {
      const float limit = limits[row];
      if (!is_listed && least >= limit) continue;
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const int column = right.first + column_at(j);
        if (scores[j] < limit) append(row, column, scores[j], width, counts, columns, out);
        if (scores[j] < column_limits[j])
          append(column, row, scores[j], width, counts, columns, out);
      }
    } else {
#pragma unroll
      for (int j = 0; j < 8; j += 2) {
        const long long column = right.first + column_at(j);
        float* const entry = out + row * width + column;
        const Pack<float, 2> pair{
            {function_of<ENDING>(float(factor) * scores[j] + float(shift), degree),
             function_of<ENDING>(float(factor) * scores[j + 1] + float(shift), degree)}};
        if (column >= width) continue;
        if (width % 2 == 0) {
          *(Pack<float, 2>*)entry = pair;
        } else {
          entry[0] = pair.at[0];
          if (column + 1 < width) entry[1] = pair.at[1];
        }
      }
    }
  }
}
