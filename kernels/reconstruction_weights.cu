// LLE's barycentric weights, with which a centre's neighbours best reconstruct it. One block per
// centre, whose neighbours are a row of the CSR pattern (indptr, indices).
//
// With G the Gram matrix of the neighbours' offsets from the centre, the weights solve
// (G / trace G + ridge I) w = 1, and are then scaled to sum to 1.
//
// A centre has at most MAX_NEIGHBORS neighbours, and a block at least that many threads.

constexpr int MAX_NEIGHBORS = 32;
constexpr int CHUNK = 32;  // columns of the offsets in shared memory at a time

template <typename Center, typename T>
__global__ void reconstruction_weights(const long long* indptr, const int* indices,
                                       const Center* centers, const T* rows, long long n_columns,
                                       double ridge, double* weights) {
  __shared__ double offsets[MAX_NEIGHBORS][CHUNK + 1];         // padded against bank conflicts
  __shared__ double system[MAX_NEIGHBORS][MAX_NEIGHBORS + 1];  // with its right-hand side
  const long long first = indptr[blockIdx.x];
  const int size = indptr[blockIdx.x + 1] - first;
  const Center* const center = centers + blockIdx.x * n_columns;

  // Accumulate G.
  for (int cell = threadIdx.x; cell < size * size; cell += blockDim.x) {
    system[cell / size][cell % size] = 0;
  }
  for (long long start = 0; start < n_columns; start += CHUNK) {
    for (int cell = threadIdx.x; cell < size * CHUNK; cell += blockDim.x) {
      const long long neighbor = indices[first + cell / CHUNK];
      const long long column = start + cell % CHUNK;
      offsets[cell / CHUNK][cell % CHUNK] =
          column < n_columns ? (double)rows[neighbor * n_columns + column] - center[column] : 0;
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < size * size; cell += blockDim.x) {
      const int i = cell / size;
      const int j = cell % size;
      double sum = 0;
      for (int column = 0; column < CHUNK; ++column) sum += offsets[i][column] * offsets[j][column];
      system[i][j] += sum;
    }
    __syncthreads();
  }

  // Regularise. From here on, one thread owns each row of the system.
  double trace = 0;
  for (int i = 0; i < size; ++i) trace += system[i][i];
  __syncthreads();
  const int row = threadIdx.x;
  if (row < size) {
    for (int j = 0; j < size; ++j) system[row][j] /= trace > 0 ? trace : 1;
    system[row][row] += ridge;
    system[row][size] = 1;
  }

  // Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
  for (int pivot = 0; pivot < size; ++pivot) {
    __syncthreads();
    if (row >= size || row == pivot) continue;
    const double factor = system[row][pivot] / system[pivot][pivot];
    for (int j = pivot + 1; j <= size; ++j) system[row][j] -= factor * system[pivot][j];
  }
  __syncthreads();

  const double weight = row < size ? system[row][size] / system[row][row] : 0;
  const double total = block_sum(weight);
  if (row < size) weights[first + row] = weight / total;
}
