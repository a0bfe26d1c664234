// The stress of one point x against fixed anchors a, and half of its gradient:
//
//   stress       = sum w (|x - a| - target)^2
//   gradient / 2 = sum w (|x - a| - target) (x - a) / |x - a|

constexpr int GRADIENT_AXES = 4;  // the components of the gradient that a thread keeps in registers

struct StressSums {
  double stress;
  double gradient[GRADIENT_AXES];  // halved, for the axes from `first_axis` on
};

// One thread's partial sums, over the anchors `first_anchor`, `first_anchor + stride` and so on.
// `anchor_axes` is the anchors transposed, (n_axes, n_anchors). Null `weights` count as 1.
template <typename T>
__device__ StressSums stress_sums(const T* targets, const T* weights, const double* point,
                                  const double* anchor_axes, long long n_anchors, int n_axes,
                                  int first_axis, int first_anchor, int stride) {
  StressSums sums = {};
  for (long long anchor = first_anchor; anchor < n_anchors; anchor += stride) {
    double squared = 0;
    for (int axis = 0; axis < n_axes; ++axis) {
      const double difference = point[axis] - anchor_axes[axis * n_anchors + anchor];
      squared += difference * difference;
    }
    const double distance = sqrt(squared);
    const double residual = distance - targets[anchor];
    const double weighted = weights ? weights[anchor] * residual : residual;
    sums.stress += weighted * residual;

    const double strength = distance > 0 ? weighted / distance : 0;
#pragma unroll
    for (int i = 0; i < GRADIENT_AXES; ++i) {
      const int axis = first_axis + i;
      if (axis < n_axes) {
        sums.gradient[i] += strength * (point[axis] - anchor_axes[axis * n_anchors + anchor]);
      }
    }
  }
  return sums;
}
