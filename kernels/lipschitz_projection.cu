// Projects each placed row on a ball about its nearest link, as `Ops.lipschitz_projection` defines.
// One thread per row. The axes are divided by their `scales`, if there are any.

__global__ void lipschitz_projection(const long long* indptr, const int* indices,
                                     const double* lengths, long long are_squared,
                                     const double* coordinates, const double* scales,
                                     const double* placed, long long n_rows, long long n_axes,
                                     double max_stretch, double usual_stretch, double* result) {
  const long long row = thread_number();
  if (row >= n_rows) return;
  const long long first = indptr[row], stop = indptr[row + 1];
  const double* const home = coordinates + indices[first] * n_axes;
  const auto length_of = [&](long long link) {
    return are_squared ? sqrt(lengths[link]) : lengths[link];
  };
  const auto from_home = [&](const double* point) {
    double squared = 0;
    for (long long axis = 0; axis < n_axes; ++axis) {
      const double gap = (point[axis] - home[axis]) / (scales ? scales[axis] : 1);
      squared += gap * gap;
    }
    return sqrt(squared);
  };

  const double nearest = length_of(first);
  double beyond = 0;
  for (long long link = first; link < stop; ++link) beyond = fmax(beyond, length_of(link) - nearest);
  double stretch = beyond > 0 ? 0 : usual_stretch;
  for (long long link = first; link < stop; ++link) {
    const double span = fmin(length_of(link), beyond);
    if (span > 0) stretch = fmax(stretch, from_home(coordinates + indices[link] * n_axes) / span);
  }

  const double* const point = placed + row * n_axes;
  const double share = max_stretch * nearest * stretch / from_home(point);
  for (long long axis = 0; axis < n_axes; ++axis) {
    const double projected = home[axis] + (point[axis] - home[axis]) * share;
    result[row * n_axes + axis] = share < 1 ? projected : point[axis];
  }
}
