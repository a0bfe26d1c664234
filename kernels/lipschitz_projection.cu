// Projects each placed row on a ball about the coordinates of its nearest training row, as
// `Ops.lipschitz_projection` defines. One thread per row.
//
// The CSR matrix (indptr, indices, lengths) links each row to its neighbours, nearest first. The
// radius is max_stretch * nearest * stretch, where the stretch estimates the embedding's local
// Lipschitz constant. Distances between coordinates divide the axes by `scales`, unless it is null.

__global__ void lipschitz_projection(const long long* indptr, const int* indices,
                                     const double* lengths, long long are_squared,
                                     const double* coordinates, const double* scales,
                                     const double* placed, long long n_rows, long long n_axes,
                                     double max_stretch, double usual_stretch, double* result) {
  const long long row = global_thread();
  if (row >= n_rows) return;
  const long long first = indptr[row];
  const long long stop = indptr[row + 1];
  const double* const center = coordinates + indices[first] * n_axes;

  const auto length_of = [&](long long link) {
    return are_squared ? sqrt(lengths[link]) : lengths[link];
  };
  const auto distance_to_center = [&](const double* point) {
    double squared = 0;
    for (long long axis = 0; axis < n_axes; ++axis) {
      const double difference = (point[axis] - center[axis]) / (scales ? scales[axis] : 1);
      squared += difference * difference;
    }
    return sqrt(squared);
  };

  const double nearest = length_of(first);
  double spread = 0;  // the longest link less the shortest
  for (long long link = first; link < stop; ++link) {
    spread = fmax(spread, length_of(link) - nearest);
  }
  double stretch = spread > 0 ? 0 : usual_stretch;
  for (long long link = first; link < stop; ++link) {
    const double length = fmin(length_of(link), spread);
    if (length > 0) {
      const double* const neighbor = coordinates + indices[link] * n_axes;
      stretch = fmax(stretch, distance_to_center(neighbor) / length);
    }
  }

  const double* const point = placed + row * n_axes;
  const double radius = max_stretch * nearest * stretch;
  const double shrinkage = radius / distance_to_center(point);
  for (long long axis = 0; axis < n_axes; ++axis) {
    const double projected = center[axis] + (point[axis] - center[axis]) * shrinkage;
    result[row * n_axes + axis] = shrinkage < 1 ? projected : point[axis];
  }
}
