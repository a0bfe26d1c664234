// result = table[:n_rows, :n_columns].T, for a table with `width` entries to a row. One block per
// tile, which passes through shared memory so that both its reads and its writes are coalesced.

constexpr int THREADS = 128;
constexpr int TILE = 32;  // rows, and columns: one for each lane
constexpr int WARPS = THREADS / WARP_SIZE;

template <typename T>
__global__ void transpose(const T* table, long long n_rows, long long n_columns, long long width,
                          T* result) {
  __shared__ T tile[TILE][TILE + 1];  // padded against bank conflicts
  const int lane = threadIdx.x % WARP_SIZE;
  const int warp = threadIdx.x / WARP_SIZE;
  const unsigned n_tile_columns = (n_columns + (TILE - 1)) / TILE;
  const long long row = (long long)(blockIdx.x / n_tile_columns) * TILE;
  const long long column = (long long)(blockIdx.x % n_tile_columns) * TILE;

#pragma unroll
  for (int i = 0; i < TILE; i += WARPS) {
    if (row + warp + i < n_rows && column + lane < n_columns) {
      tile[warp + i][lane] = table[(row + warp + i) * width + column + lane];
    }
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < TILE; i += WARPS) {
    if (row + lane < n_rows && column + warp + i < n_columns) {
      result[(column + warp + i) * n_rows + row + lane] = tile[lane][warp + i];
    }
  }
}
