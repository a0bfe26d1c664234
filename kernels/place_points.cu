// Moves each point to a minimum of its stress against fixed anchors, by the BFGS iteration of
// `Ops.place_points`. One block per point runs the whole iteration.
//
// All threads share the sums over the anchors, and make the same decisions from them. The first
// n_axes threads each own one coordinate of the vectors, and one row of the inverse Hessian H.

#include "point_stress.cuh"

constexpr int MAX_AXES = 32;
constexpr int MAX_THREADS = 512;
constexpr double STRESS_RTOL = 1e-14;  // a rise within rounding does not reject a step

// One point's objective.
struct Objective {
  const double* targets;      // its distances to the anchors
  const double* weights;      // or null, for 1
  const double* anchor_axes;  // (n_axes, n_anchors)
  long long n_anchors;
  int n_axes;

  // Returns the stress at `point` to every thread, and writes half of its gradient.
  __device__ double stress_at(const double* point, double* gradient) const {
    double stress = 0;
    for (int first_axis = 0; first_axis < n_axes; first_axis += GRADIENT_AXES) {
      const StressSums sums = stress_sums(targets, weights, point, anchor_axes, n_anchors, n_axes,
                                          first_axis, threadIdx.x, blockDim.x);
      stress = block_sum(sums.stress);
#pragma unroll
      for (int i = 0; i < GRADIENT_AXES; ++i) {
        if (first_axis + i >= n_axes) break;
        const double total = block_sum(sums.gradient[i]);
        if (threadIdx.x == 0) gradient[first_axis + i] = total;
      }
    }
    __syncthreads();
    return stress;
  }

  __device__ double total_weight() const {
    if (!weights) return n_anchors;
    double sum = 0;
    for (long long anchor = threadIdx.x; anchor < n_anchors; anchor += blockDim.x) {
      sum += weights[anchor];
    }
    return block_sum(sum);
  }
};

__device__ inline double dot(const double* first, const double* second, int length) {
  double sum = 0;
  for (int i = 0; i < length; ++i) sum += first[i] * second[i];
  return sum;
}

// H starts as `first_inverse` over the point's total weight. `n_unfinished` counts the points that
// use all `max_steps` without a move as short as `shortest_move`.
__global__ void __launch_bounds__(MAX_THREADS)
    place_points(const double* targets, const double* weights, const double* starts,
                 const double* anchor_axes, const double* first_inverse, long long n_anchors,
                 long long n_coordinates, double shortest_move, long long max_steps, double* points,
                 double* stresses, int* n_unfinished) {
  __shared__ double point[MAX_AXES];
  __shared__ double gradient[MAX_AXES];
  __shared__ double trial[MAX_AXES];
  __shared__ double trial_gradient[MAX_AXES];
  __shared__ double s[MAX_AXES];  // the move
  __shared__ double y[MAX_AXES];  // the change of gradient
  __shared__ double Hy[MAX_AXES];
  __shared__ double H[MAX_AXES][MAX_AXES + 1];  // padded against bank conflicts

  const long long row = blockIdx.x;
  const int n_axes = n_coordinates;
  const int axis = threadIdx.x;
  const bool has_axis = axis < n_axes;
  const Objective objective{targets + row * n_anchors,
                            weights ? weights + row * n_anchors : nullptr, anchor_axes, n_anchors,
                            n_axes};

  const double total_weight = objective.total_weight();
  if (has_axis) {
    point[axis] = starts[row * n_axes + axis];
    for (int j = 0; j < n_axes; ++j) H[axis][j] = first_inverse[axis * n_axes + j] / total_weight;
  }
  __syncthreads();
  double stress = objective.stress_at(point, gradient);
  double step_size = 1;

  long long iteration = 0;
  for (; iteration < max_steps; ++iteration) {
    if (has_axis) {
      s[axis] = -step_size * dot(H[axis], gradient, n_axes);
      trial[axis] = point[axis] + s[axis];
    }
    __syncthreads();
    if (!(dot(s, s, n_axes) > shortest_move * shortest_move)) break;

    // Backtrack if the stress rises, and otherwise accept the trial point.
    const double trial_stress = objective.stress_at(trial, trial_gradient);
    if (!(trial_stress <= stress * (1 + STRESS_RTOL))) {
      step_size /= 4;
      continue;
    }
    stress = trial_stress;
    if (has_axis) {
      y[axis] = trial_gradient[axis] - gradient[axis];
      gradient[axis] = trial_gradient[axis];
      point[axis] = trial[axis];
    }
    __syncthreads();

    // H += ((1 + y.Hy / s.y) s s^T - Hy s^T - s Hy^T) / s.y, if the curvature s.y is positive.
    const double curvature = dot(s, y, n_axes);
    if (has_axis) Hy[axis] = dot(H[axis], y, n_axes);
    __syncthreads();
    if (has_axis && curvature > 0) {
      const double factor = 1 + dot(y, Hy, n_axes) / curvature;
      for (int j = 0; j < n_axes; ++j) {
        const double cross_terms = Hy[axis] * s[j] + s[axis] * Hy[j];
        H[axis][j] += (factor * s[axis] * s[j] - cross_terms) / curvature;
      }
    }
    step_size = curvature > 0 ? 1 : 2 * step_size;
    __syncthreads();
  }

  if (has_axis) points[row * n_axes + axis] = point[axis];
  if (threadIdx.x == 0) {
    stresses[row] = stress;
    if (iteration == max_steps) atomicAdd(n_unfinished, 1);
  }
}
