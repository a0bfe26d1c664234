// Replaces each value x by factor * x^2. A thread takes EACH values, a block's width apart.

constexpr int EACH = 8;

template <typename T>
__global__ void scaled_square(T* values, long long length, double factor) {
  const long long first = (long long)blockIdx.x * blockDim.x * EACH + threadIdx.x;
  T own[EACH];
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const long long place = first + i * blockDim.x;
    own[i] = place < length ? values[place] : 0;
  }
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const long long place = first + i * blockDim.x;
    if (place < length) values[place] = own[i] * own[i] * T(factor);
  }
}
