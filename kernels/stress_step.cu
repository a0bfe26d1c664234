// Each point's stress against the anchors, and half its gradient, in one pass over the target
// distances. One warp per point; blockIdx.y picks the axes of the gradient.

#include "point_stress.cuh"

template <typename T>
__global__ void stress_step(const T* targets, const T* weights, const double* points,
                            const double* anchor_axes, long long n_points, long long n_anchors,
                            long long n_axes, double* stress, double* gradient) {
  const int lane = threadIdx.x % 32, first_axis = blockIdx.y * AXES;
  const long long row = thread_number() / 32;
  if (row >= n_points) return;
  const StressSums sums =
      stress_sums(targets + row * n_anchors, weights ? weights + row * n_anchors : nullptr,
                  points + row * n_axes, anchor_axes, n_anchors, n_axes, first_axis, lane, 32);

  const double total_stress = warp_sum(sums.stress);
  if (lane == 0 && blockIdx.y == 0) stress[row] = total_stress;
#pragma unroll
  for (int i = 0; i < AXES; ++i) {
    const double total = warp_sum(sums.gradient[i]);
    if (lane == 0 && first_axis + i < n_axes) gradient[row * n_axes + first_axis + i] = total;
  }
}
