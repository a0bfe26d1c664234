// Replaces each value x by factor * x^2. A thread takes PER_THREAD values, blockDim.x apart, and
// loads them all before it stores any, so that the loads are in flight together.

constexpr int PER_THREAD = 8;

template <typename T>
__global__ void scaled_square(T* values, long long length, double factor) {
  const long long first = (long long)blockIdx.x * blockDim.x * PER_THREAD + threadIdx.x;
  T x[PER_THREAD];
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    const long long index = first + i * blockDim.x;
    x[i] = index < length ? values[index] : 0;
  }
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    const long long index = first + i * blockDim.x;
    if (index < length) values[index] = x[i] * x[i] * T(factor);
  }
}
