// One step of the Lanczos recurrence, without reorthogonalisation. A single block does it all, so
// that the coefficients stay on the device and the host need not wait.
//
// On entry `image` is w = A v, for the `current` vector v. On return it is the next vector:
//
//   w -= betas[step - 1] previous;   alpha = w.v;   w -= alpha v;   beta = |w|;   w /= beta

constexpr int MAX_THREADS = 1024;
constexpr double TINY = 1e-300;  // keeps 1 / beta finite at a breakdown

__global__ void __launch_bounds__(MAX_THREADS)
    lanczos_step(const double* current, const double* previous, long long size, long long step,
                 double* alphas, double* betas, double* image) {
  const double previous_beta = step ? betas[step - 1] : 0;
  double dot = 0;
  for (long long i = threadIdx.x; i < size; i += blockDim.x) {
    if (step) image[i] -= previous_beta * previous[i];
    dot += image[i] * current[i];
  }
  const double alpha = block_sum(dot);

  double squares = 0;
  for (long long i = threadIdx.x; i < size; i += blockDim.x) {
    image[i] -= alpha * current[i];
    squares += image[i] * image[i];
  }
  const double beta = sqrt(block_sum(squares));

  const double inverse_beta = 1 / (beta + TINY);
  for (long long i = threadIdx.x; i < size; i += blockDim.x) image[i] *= inverse_beta;
  if (threadIdx.x == 0) {
    alphas[step] = alpha;
    betas[step] = beta;
  }
}
