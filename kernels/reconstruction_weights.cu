// LLE's weights, by which a centre's neighbours best rebuild it. One block per centre.
//
// With G the Gram matrix of the neighbours' offsets from the centre, they solve
// (G / trace G + ridge I) w = 1, and are scaled to a sum of 1.

constexpr int MOST_NEIGHBORS = 32, COLUMNS = 32;

template <typename Center, typename T>
__global__ void reconstruction_weights(const long long* indptr, const int* indices,
                                       const Center* centers, const T* rows, long long n_columns,
                                       double ridge, double* weights) {
  __shared__ double offsets[MOST_NEIGHBORS][COLUMNS + 1];
  __shared__ double system[MOST_NEIGHBORS][MOST_NEIGHBORS + 1];  // and last its right-hand side
  const long long first = indptr[blockIdx.x];
  const int size = indptr[blockIdx.x + 1] - first;
  const Center* const center = centers + blockIdx.x * n_columns;

  for (int cell = threadIdx.x; cell < size * size; cell += blockDim.x) {
    system[cell / size][cell % size] = 0;
  }
  for (long long start = 0; start < n_columns; start += COLUMNS) {
    for (int cell = threadIdx.x; cell < size * COLUMNS; cell += blockDim.x) {
      const long long neighbor = indices[first + cell / COLUMNS], column = start + cell % COLUMNS;
      offsets[cell / COLUMNS][cell % COLUMNS] =
          column < n_columns ? (double)rows[neighbor * n_columns + column] - center[column] : 0;
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < size * size; cell += blockDim.x) {
      const int i = cell / size, j = cell % size;
      double sum = 0;
      for (int column = 0; column < COLUMNS; ++column) {
        sum += offsets[i][column] * offsets[j][column];
      }
      system[i][j] += sum;
    }
    __syncthreads();
  }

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
