// Moves each point to a minimum of its stress against fixed anchors, by the BFGS iteration of
// `Ops.place_points`. One block per point runs the whole iteration.
//
// All threads share the sums over the anchors, and make the same decisions from them. The first
// n_axes threads each keep one coordinate of the vectors, and one row of the inverse Hessian.

#include "point_stress.cuh"

constexpr int MOST_AXES = 32;

struct Anchors {
  const double *targets, *weights, *axes;
  long long count;
  int n_axes;

  // Gives every thread the stress at a point, and writes half of its gradient.
  __device__ double stress_at(const double* point, double* gradient) const {
    double stress = 0;
    for (int first_axis = 0; first_axis < n_axes; first_axis += AXES) {
      const StressSums sums = stress_sums(targets, weights, point, axes, count, n_axes, first_axis,
                                          threadIdx.x, blockDim.x);
      stress = block_sum(sums.stress);
#pragma unroll
      for (int i = 0; i < AXES; ++i) {
        if (first_axis + i >= n_axes) break;
        const double total = block_sum(sums.gradient[i]);
        if (threadIdx.x == 0) gradient[first_axis + i] = total;
      }
    }
    __syncthreads();
    return stress;
  }

  __device__ double total_weight() const {
    if (!weights) return count;
    double sum = 0;
    for (long long anchor = threadIdx.x; anchor < count; anchor += blockDim.x) sum += weights[anchor];
    return block_sum(sum);
  }
};

__device__ inline double dot(const double* first, const double* second, int length) {
  double sum = 0;
  for (int i = 0; i < length; ++i) sum += first[i] * second[i];
  return sum;
}

__global__ void __launch_bounds__(512)
    place_points(const double* targets, const double* weights, const double* starts,
                 const double* anchor_axes, const double* first_inverse, long long n_anchors,
                 long long n_coordinates, double shortest_move, long long max_steps, double* points,
                 double* stresses, int* n_unfinished) {
  __shared__ double point[MOST_AXES], gradient[MOST_AXES], trial[MOST_AXES], new_gradient[MOST_AXES];
  __shared__ double move[MOST_AXES], change[MOST_AXES], mapped[MOST_AXES];
  __shared__ double inverse[MOST_AXES][MOST_AXES + 1];
  const long long row = blockIdx.x;
  const int n_axes = n_coordinates, axis = threadIdx.x;
  const bool has_axis = axis < n_axes;
  const Anchors anchors{targets + row * n_anchors, weights ? weights + row * n_anchors : nullptr,
                        anchor_axes, n_anchors, n_axes};

  const double total_weight = anchors.total_weight();
  if (has_axis) {
    point[axis] = starts[row * n_axes + axis];
    for (int j = 0; j < n_axes; ++j) inverse[axis][j] = first_inverse[axis * n_axes + j] / total_weight;
  }
  __syncthreads();
  double stress = anchors.stress_at(point, gradient), step = 1;

  long long number = 0;
  for (; number < max_steps; ++number) {
    if (has_axis) {
      move[axis] = -step * dot(inverse[axis], gradient, n_axes);
      trial[axis] = point[axis] + move[axis];
    }
    __syncthreads();
    if (!(dot(move, move, n_axes) > shortest_move * shortest_move)) break;

    const double new_stress = anchors.stress_at(trial, new_gradient);
    if (!(new_stress <= stress * (1 + 1e-14))) {
      step /= 4;
      continue;
    }
    stress = new_stress;
    if (has_axis) {
      change[axis] = new_gradient[axis] - gradient[axis];
      gradient[axis] = new_gradient[axis];
      point[axis] = trial[axis];
    }
    __syncthreads();
    const double bend = dot(move, change, n_axes);
    if (has_axis) mapped[axis] = dot(inverse[axis], change, n_axes);
    __syncthreads();
    if (has_axis && bend > 0) {
      const double stretch = 1 + dot(change, mapped, n_axes) / bend;
      for (int j = 0; j < n_axes; ++j) {
        const double crossed = mapped[axis] * move[j] + move[axis] * mapped[j];
        inverse[axis][j] += (stretch * move[axis] * move[j] - crossed) / bend;
      }
    }
    step = bend > 0 ? 1 : 2 * step;
    __syncthreads();
  }

  if (has_axis) points[row * n_axes + axis] = point[axis];
  if (threadIdx.x == 0) {
    stresses[row] = stress;
    if (number == max_steps) atomicAdd(n_unfinished, 1);
  }
}
