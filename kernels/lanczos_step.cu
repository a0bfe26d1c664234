// One step of plain Lanczos, in one block, so that the host need not wait for its coefficients.
//
// `image` holds A v for the `current` vector v, and becomes the next vector:
// (A v - alpha v - beta' previous) / beta, with beta' from the step before.

__global__ void __launch_bounds__(1024)
    lanczos_step(const double* current, const double* previous, long long size, long long step,
                 double* alphas, double* betas, double* image) {
  const double last_beta = step ? betas[step - 1] : 0;
  double along = 0;
  for (long long i = threadIdx.x; i < size; i += blockDim.x) {
    if (step) image[i] -= last_beta * previous[i];
    along += image[i] * current[i];
  }
  const double alpha = block_sum(along);

  double squares = 0;
  for (long long i = threadIdx.x; i < size; i += blockDim.x) {
    image[i] -= alpha * current[i];
    squares += image[i] * image[i];
  }
  const double beta = sqrt(block_sum(squares)), inverse = 1 / (beta + 1e-300);
  for (long long i = threadIdx.x; i < size; i += blockDim.x) image[i] *= inverse;
  if (threadIdx.x == 0) {
    alphas[step] = alpha;
    betas[step] = beta;
  }
}
