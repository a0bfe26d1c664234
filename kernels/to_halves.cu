// Rounds each x = row - origin to float16 for pair_tiles.cu. One warp per row.
//
// Each row is first divided by a scale of its own, a power of two, so that an outlying row costs
// the others no digits. `halves` is (n_rows, n_parts, depth), padded with zeros. A second part
// holds the rounding error of the first. With r the sum of the parts times the scale,
//
//   terms[row] = (scale, norm_weight |r|^2 - error_weight |x - r|^2)

constexpr long long EXPONENT_BITS = 0x7ff0000000000000LL;  // of a double
constexpr double SCALED_PEAK = 0x1p13;  // scaled values are below twice this, and fit a float16
constexpr double MIN_SCALE = 0x1p-120;  // which is still a normal float

template <typename T>
__global__ void to_halves(const T* rows, const double* origin, long long n_rows,
                          long long n_columns, long long depth, long long n_parts,
                          double norm_weight, double error_weight, short* halves, float* terms) {
  const int lane = threadIdx.x % WARP_SIZE;
  const long long row = global_thread() / WARP_SIZE;
  if (row >= n_rows) return;
  const auto value_at = [&](long long column) {
    return column < n_columns ? rows[row * n_columns + column] - origin[column] : 0.0;
  };

  double peak = 0;
  for (long long column = lane; column < n_columns; column += WARP_SIZE) {
    peak = fmax(peak, fabs(value_at(column)));
  }
  peak = warp_max(peak);
  const double power_of_two = __longlong_as_double(__double_as_longlong(peak) & EXPONENT_BITS);
  const double scale = fmax(power_of_two / SCALED_PEAK, MIN_SCALE);
  const double inverse_scale = 1 / scale;

  double term = 0;
  for (long long column = lane; column < depth; column += WARP_SIZE) {
    const double value = value_at(column) * inverse_scale;
    double rounded = 0;
    for (long long part = 0; part < n_parts; ++part) {
      const short half = cvt_f16_f32(value - rounded);
      halves[(row * n_parts + part) * depth + column] = half;
      rounded += cvt_f32_f16(half);
    }
    term += norm_weight * rounded * rounded - error_weight * (value - rounded) * (value - rounded);
  }
  term = warp_sum(term);

  if (lane == 0) {
    terms[2 * row] = scale;
    terms[2 * row + 1] = term * scale * scale;
  }
}
