// One level of a balanced k-d tree. One block per cell of `cell_size` points.
//
// It writes the cell's part of `order`: the previous level's order, permuted by `within`, which is
// the argsort of each parent cell's keys (null at the root). Then it writes the keys by which the
// cell will be sorted and halved: the points' coordinates on its widest axis.
// `coordinates` is (n_axes, n_points).

constexpr int MAX_THREADS = 512;

__global__ void __launch_bounds__(MAX_THREADS, 1)
    cell_keys(const double* coordinates, long long n_axes, long long n_points, long long cell_size,
              const long long* previous_order, const long long* within, long long* order,
              double* keys) {
  const long long first = blockIdx.x * cell_size;
  const long long parent_first = blockIdx.x / 2 * 2 * cell_size;
  for (long long i = first + threadIdx.x; i < first + cell_size; i += blockDim.x) {
    order[i] = within ? previous_order[parent_first + within[i]] : i;
  }

  const double* widest = coordinates;
  double largest_range = -1;
  for (const double* axis = coordinates; axis < coordinates + n_axes * n_points; axis += n_points) {
    double lowest = infinity<double>();
    double highest = -infinity<double>();
    for (long long i = first + threadIdx.x; i < first + cell_size; i += blockDim.x) {
      lowest = fmin(lowest, axis[order[i]]);
      highest = fmax(highest, axis[order[i]]);
    }
    highest = block_max(highest);
    const double range = highest + block_max(-lowest);
    if (range > largest_range) {
      largest_range = range;
      widest = axis;
    }
  }

  for (long long i = first + threadIdx.x; i < first + cell_size; i += blockDim.x) {
    keys[i] = widest[order[i]];
  }
}
