// One point's stress against fixed anchors, and half of its gradient along a few axes.

constexpr int AXES = 4;  // of the gradient, that a thread keeps in registers

struct StressSums {
  double stress;
  double gradient[AXES];
};

// Sums over every `stride`-th anchor from `first`. `anchor_axes` is the anchors transposed: n_axes
// rows of n_anchors. With no `weights`, each pair weighs 1.
template <typename T>
__device__ StressSums stress_sums(const T* targets, const T* weights, const double* point,
                                  const double* anchor_axes, long long n_anchors, int n_axes,
                                  int first_axis, int first, int stride) {
  StressSums sums = {};
  for (long long anchor = first; anchor < n_anchors; anchor += stride) {
    double squared = 0;
    for (int axis = 0; axis < n_axes; ++axis) {
      const double difference = point[axis] - anchor_axes[axis * n_anchors + anchor];
      squared += difference * difference;
    }
    const double distance = sqrt(squared);
    const double excess = distance - targets[anchor];
    const double weighted = weights ? weights[anchor] * excess : excess;
    sums.stress += weighted * excess;
    const double strength = distance > 0 ? weighted / distance : 0;
#pragma unroll
    for (int i = 0; i < AXES; ++i) {
      const int axis = first_axis + i;
      if (axis < n_axes) {
        sums.gradient[i] += strength * (point[axis] - anchor_axes[axis * n_anchors + anchor]);
      }
    }
  }
  return sums;
}
