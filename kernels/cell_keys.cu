// One level of a k-d tree whose cells are equally large. One block per cell.
//
// It first puts the points in the order that sorting the last level's keys gave `within` each
// parent cell. Then it writes their next keys: their coordinates on the cell's widest axis.

__global__ void __launch_bounds__(512, 1)
    cell_keys(const double* coordinates, long long n_axes, long long n_points, long long cell_size,
              const long long* last_order, const long long* within, long long* order, double* keys) {
  const long long first = blockIdx.x * cell_size, parent = blockIdx.x / 2 * 2 * cell_size;
  for (long long place = first + threadIdx.x; place < first + cell_size; place += blockDim.x) {
    order[place] = within ? last_order[parent + within[place]] : place;
  }
  const double* widest = coordinates;
  double largest_range = -1;
  for (const double* axis = coordinates; axis < coordinates + n_axes * n_points; axis += n_points) {
    double lowest = infinity<double>(), highest = -infinity<double>();
    for (long long place = first + threadIdx.x; place < first + cell_size; place += blockDim.x) {
      lowest = fmin(lowest, axis[order[place]]);
      highest = fmax(highest, axis[order[place]]);
    }
    highest = block_max(highest);
    const double range = highest + block_max(-lowest);
    if (range > largest_range) {
      largest_range = range;
      widest = axis;
    }
  }
  for (long long place = first + threadIdx.x; place < first + cell_size; place += blockDim.x) {
    keys[place] = widest[order[place]];
  }
}
