// Helpers for every kernel. `kernel_source` in launch.py puts this file before each one.
//
// Python sizes its launches by reading lines of the form `constexpr int NAME = 123;` from the files
// in this folder, so a constant that it needs must be a plain decimal literal.

constexpr int WARP_SIZE = 32;
constexpr int PACK_BYTES = 16;  // the widest load or store of one thread
constexpr unsigned ALL_LANES = 0xffffffffu;

// The thread's index in the grid, along x.
__device__ inline long long global_thread() {
  return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

// How many values of type T fill the widest load.
template <typename T>
constexpr int PACK_SIZE = PACK_BYTES / sizeof(T);

// Adjacent values that one vectorised instruction loads or stores.
template <typename T, int COUNT = PACK_SIZE<T>>
struct alignas(COUNT * sizeof(T)) Pack {
  T at[COUNT];
};

// NVRTC has no standard headers, and so no INFINITY.
template <typename T>
__device__ T infinity() {
  return __int_as_float(0x7f800000);
}

// The number of entries of `sorted` that are at most `value`, by bisection, as std::upper_bound.
__device__ inline long long upper_bound(const long long* sorted, long long length,
                                        long long value) {
  long long low = 0;
  long long high = length;
  while (low < high) {
    const long long middle = (low + high) / 2;
    if (sorted[middle] <= value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Butterfly reductions over a warp. Every lane gets the result.

template <typename T>
__device__ T warp_sum(T value) {
  for (int offset = WARP_SIZE / 2; offset > 0; offset /= 2) {
    value += __shfl_xor_sync(ALL_LANES, value, offset);
  }
  return value;
}

template <typename T>
__device__ T warp_max(T value) {
  for (int offset = WARP_SIZE / 2; offset > 0; offset /= 2) {
    const T other = __shfl_xor_sync(ALL_LANES, value, offset);
    value = other > value ? other : value;
  }
  return value;
}

// A reduction over a block of whole warps, in a fixed order. Every thread gets the result.
template <double (*WARP_REDUCE)(double)>
__device__ double block_reduce(double value, double identity) {
  __shared__ double by_warp[WARP_SIZE];
  const unsigned lane = threadIdx.x % WARP_SIZE;
  value = WARP_REDUCE(value);
  __syncthreads();  // until every thread has read `by_warp` in the previous call
  if (lane == 0) by_warp[threadIdx.x / WARP_SIZE] = value;
  __syncthreads();
  return WARP_REDUCE(lane < blockDim.x / WARP_SIZE ? by_warp[lane] : identity);
}

__device__ inline double block_sum(double value) { return block_reduce<warp_sum>(value, 0); }

__device__ inline double block_max(double value) {
  return block_reduce<warp_max>(value, -infinity<double>());
}

// Wrappers of single PTX instructions, named as in the PTX manual. The tests' emulator supplies its
// own versions. Shared memory is addressed by 32-bit offsets, and a float16 is held in a short.
#ifdef __CUDA_ARCH__

// Rounds a float to the nearest float16.
__device__ inline short cvt_f16_f32(float value) {
  short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

// Widens a float16 to a float.
__device__ inline float cvt_f32_f16(short half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

// The address at which the block's dynamic shared memory starts.
__device__ inline unsigned dynamic_shared_memory() {
  extern __shared__ __align__(128) unsigned char memory[];
  return (unsigned)__cvta_generic_to_shared(memory);
}

// Starts a copy of 16 bytes from global to shared memory.
__device__ inline void cp_async(unsigned to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

// Makes a group of the copies that this thread has started since the previous group.
__device__ inline void cp_async_commit_group() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most the N_PENDING latest groups are incomplete.
template <int N_PENDING>
__device__ void cp_async_wait_group() {
  asm volatile("cp.async.wait_group %0;" ::"n"(N_PENDING) : "memory");
}

// Loads four 8 x 8 matrices of float16 for the warp. Each lane supplies the address of one row.
__device__ inline void ldmatrix_x4(unsigned (&to)[4], unsigned from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(from));
}

// C += A B across the warp, for float16 A (16 x 16) and B (16 x 8), and float32 C (16 x 8).
__device__ inline void mma_m16n8k16(float (&c)[4], const unsigned (&a)[4], unsigned b0,
                                    unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
