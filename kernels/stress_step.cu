// Each point's stress against the anchors, and half of its gradient, in one pass over `targets`,
// (n_points, n_anchors). One warp per point, and blockIdx.y picks GRADIENT_AXES of its axes.

#include "point_stress.cuh"

template <typename T>
__global__ void stress_step(const T* targets, const T* weights, const double* points,
                            const double* anchor_axes, long long n_points, long long n_anchors,
                            long long n_axes, double* stress, double* gradient) {
  const int lane = threadIdx.x % WARP_SIZE;
  const int first_axis = blockIdx.y * GRADIENT_AXES;
  const long long row = global_thread() / WARP_SIZE;
  if (row >= n_points) return;

  const T* const row_targets = targets + row * n_anchors;
  const T* const row_weights = weights ? weights + row * n_anchors : nullptr;
  const StressSums sums = stress_sums(row_targets, row_weights, points + row * n_axes, anchor_axes,
                                      n_anchors, n_axes, first_axis, lane, WARP_SIZE);

  const double total_stress = warp_sum(sums.stress);
  if (lane == 0 && blockIdx.y == 0) stress[row] = total_stress;
#pragma unroll
  for (int i = 0; i < GRADIENT_AXES; ++i) {
    const double total = warp_sum(sums.gradient[i]);
    if (lane == 0 && first_axis + i < n_axes) gradient[row * n_axes + first_axis + i] = total;
  }
}
