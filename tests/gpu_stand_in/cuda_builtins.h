// The part of CUDA C++ that the kernels use.
#pragma once

#include "fibers.h"

#define __global__
#define __device__
#define __shared__ static  // blocks run one at a time
#define threadIdx (fibers::current->index)

inline double fabs(double x) { return __builtin_fabs(x); }
inline double sqrt(double x) { return __builtin_sqrt(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

// CUDA's atomics order no other memory, so these are all relaxed. A load that bypasses the
// first-level cache may overlap with them.
template <typename T>
T __ldcg(const T* address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}
template <typename T>
T atomicAdd(T* address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}
template <typename T>
T atomicExch(T* address, T value) {
  return __atomic_exchange_n(address, value, __ATOMIC_RELAXED);
}
template <typename T>
T atomicMin(T* address, T value) {
  const T old = __ldcg(address);  // no other fiber can run before the store
  __atomic_store_n(address, value < old ? value : old, __ATOMIC_RELAXED);
  return old;
}

// A fast thread may reach the next barrier before a slow one has left this one, so whatever a
// barrier hands over is kept once for each phase.
INTERNAL void __syncthreads(int line = __builtin_LINE()) {
  using namespace fibers;
  static long clocks[2];
  [[maybe_unused]] long* const clock = clocks + block_barrier.phase;
  __tsan_release(clock);
  wait_at(block_barrier, n_threads, line);
  __tsan_acquire(clock);
}

namespace fibers {

// Gives a value to the warp, and returns those of all its lanes.
template <typename T>
INTERNAL const T* exchange(unsigned mask, T value, int line) {
  static T values[MAX_THREADS / WARP][2][WARP];
  if (mask != 0xffffffffu) fail("only whole warps are emulated");
  const unsigned warp = current->rank / WARP;
  T* const lanes = values[warp][warp_barriers[warp].phase];
  lanes[current->rank % WARP] = value;
  wait_at(warp_barriers[warp], WARP, line);
  return lanes;
}

}  // namespace fibers

template <typename T>
INTERNAL T __shfl_sync(unsigned mask, T value, int source, int line = __builtin_LINE()) {
  return fibers::exchange(mask, value, line)[source & 31];
}

template <typename T>
INTERNAL T __shfl_down_sync(unsigned mask, T value, unsigned delta, int line = __builtin_LINE()) {
  const unsigned source = fibers::current->rank % 32 + delta;
  const T* const lanes = fibers::exchange(mask, value, line);
  return source < 32 ? lanes[source] : value;
}

INTERNAL unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
  const unsigned bit = unsigned(vote) << fibers::current->rank % 32;
  const unsigned* const lanes = fibers::exchange(mask, bit, line);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= lanes[lane];
  return votes;
}
