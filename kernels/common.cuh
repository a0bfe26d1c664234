// What the kernels share. It is put before each of them.

constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline long long thread_number() {
  return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

// Adjacent values that one instruction loads or stores.
template <typename T, int COUNT = 16 / sizeof(T)>
struct alignas(COUNT * sizeof(T)) Pack {
  T at[COUNT];
};

template <typename T>
__device__ T infinity() {
  return __int_as_float(0x7f800000);
}

// Counts the values of a rising list that are at most `value`, by bisection.
__device__ inline long long count_not_above(const long long* rising, long long length,
                                            long long value) {
  long long low = 0, high = length;
  while (low < high) {
    const long long middle = (low + high) / 2;
    if (rising[middle] <= value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// These two give every lane the same result.
template <typename T>
__device__ T warp_sum(T value) {
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(ALL_LANES, value, offset);
  return value;
}

template <typename T>
__device__ T warp_max(T value) {
  for (int offset = 16; offset > 0; offset /= 2) {
    const T other = __shfl_xor_sync(ALL_LANES, value, offset);
    value = other > value ? other : value;
  }
  return value;
}

// Gives every thread of a block of whole warps the same result of a reduction over warps.
template <double (*OF_WARP)(double)>
__device__ double block_reduce(double value, double neutral) {
  __shared__ double by_warp[32];
  const unsigned lane = threadIdx.x % 32;
  value = OF_WARP(value);
  __syncthreads();  // until all have read the results of the last call
  if (lane == 0) by_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return OF_WARP(lane < blockDim.x / 32 ? by_warp[lane] : neutral);
}

__device__ inline double block_sum(double value) { return block_reduce<warp_sum>(value, 0); }

__device__ inline double block_max(double value) {
  return block_reduce<warp_max>(value, -infinity<double>());
}

// One PTX instruction each, so that an emulator can stand in for them. Shared memory is addressed
// by 32-bit offsets, and a float16 is held in a short.
#ifdef __CUDA_ARCH__

__device__ inline short to_half(float value) {
  short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

__device__ inline float from_half(short half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

__device__ inline unsigned dynamic_shared_memory() {
  extern __shared__ __align__(128) unsigned char memory[];
  return (unsigned)__cvta_generic_to_shared(memory);
}

__device__ inline void start_copy_of_16_bytes(unsigned to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

__device__ inline void close_group_of_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int COUNT>
__device__ void await_all_groups_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(COUNT) : "memory");
}

__device__ inline void load_four_8x8(unsigned (&to)[4], unsigned from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(from));
}

__device__ inline void multiply_add_16x8x16(float (&c)[4], const unsigned (&a)[4], unsigned b0,
                                            unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
