// Runs a grid block by block, with one fiber per CUDA thread.
//
// A fiber is started once, by setcontext. Later switches are __builtin_longjmp, which makes no
// system call. The sanitizers are told of each switch and do not look inside this file, so to
// ThreadSanitizer only __syncthreads, and a block's start and end, order two threads.
#pragma once

#include <stdlib.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#else
#define __tsan_acquire(address)
#define __tsan_release(address)
#endif

#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

struct dim3 {
  unsigned x, y, z;
};
static dim3 blockIdx, blockDim, gridDim;

namespace fibers {

constexpr unsigned MAX_THREADS = 1024, WARP = 32;
constexpr size_t STACK_BYTES = 128 * 1024;

struct Fiber {
  void* resume_point[5];
  dim3 index;
  unsigned rank;
  bool started;
  Fiber* next;  // in the ready queue, or at a barrier
  const void* stack;
  size_t stack_bytes;
  void* sanitizer_state;
};

struct Queue {
  Fiber *first, *last;

  UNCHECKED void append(Fiber* head, Fiber* tail) {
    tail->next = nullptr;
    (first ? last->next : first) = head;
    last = tail;
  }
};

struct Barrier {
  Queue waiting;
  unsigned n_arrived, phase;
  int line;
};

static Fiber host, threads[MAX_THREADS], *current;
static Queue ready;
static Barrier block_barrier, warp_barriers[MAX_THREADS / WARP];
static unsigned n_threads, n_finished;
static void (*body)();
static const char* error;
static char block_started, block_ended;  // only their addresses matter

UNCHECKED static void run_thread();

UNCHECKED __attribute__((noinline)) static void jump(Fiber* to) {
  if (to->started) __builtin_longjmp(to->resume_point, 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = const_cast<void*>(to->stack);
  context.uc_stack.ss_size = to->stack_bytes;
  makecontext(&context, run_thread, 0);
  to->started = true;
  setcontext(&context);
}

UNCHECKED static void finish_switch() {
#ifdef __SANITIZE_ADDRESS__
  // The first switch of all is from the host, and so reveals the host's stack.
  const bool from_host = !host.stack;
  __sanitizer_finish_switch_fiber(nullptr, from_host ? &host.stack : nullptr,
                                  from_host ? &host.stack_bytes : nullptr);
#endif
}

UNCHECKED static void switch_to(Fiber* to) {
  if (!__builtin_setjmp(current->resume_point)) {
    current = to;
#ifdef __SANITIZE_ADDRESS__
    void* fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
#endif
#ifdef __SANITIZE_THREAD__
    __tsan_switch_to_fiber(to->sanitizer_state, __tsan_switch_to_fiber_no_sync);
#endif
    jump(to);
  }
  finish_switch();
}

UNCHECKED static void yield() {
  Fiber* const next = ready.first;
  if (next) ready.first = next->next;
  switch_to(next ? next : &host);
}

// Abandons the launch.
UNCHECKED static void fail(const char* reason) {
  error = reason;
  switch_to(&host);
}

UNCHECKED static void wait_at(Barrier& barrier, unsigned n_expected, int line) {
  if (barrier.n_arrived++ && barrier.line != line) fail("threads meet from different lines");
  barrier.line = line;
  if (barrier.n_arrived < n_expected) {
    barrier.waiting.append(current, current);
    yield();
    return;
  }
  if (barrier.waiting.first) ready.append(barrier.waiting.first, barrier.waiting.last);
  barrier.waiting.first = nullptr;
  barrier.n_arrived = 0;
  barrier.phase ^= 1;
}

UNCHECKED static void run_thread() {
  finish_switch();
  for (;;) {
    __tsan_acquire(&block_started);
    body();
    __tsan_release(&block_ended);
    ++n_finished;
    yield();
  }
}

UNCHECKED static void prepare_threads() {
  for (unsigned rank = 0; rank < n_threads; ++rank) {
    Fiber& fiber = threads[rank];
    fiber.rank = rank;
    fiber.index = {rank % blockDim.x, rank / blockDim.x % blockDim.y,
                   rank / blockDim.x / blockDim.y};
    if (fiber.stack) continue;
    // Unequal sizes keep the stacks' tops out of each other's cache sets.
    fiber.stack_bytes = STACK_BYTES + rank % 64 * 320;
    fiber.stack = malloc(fiber.stack_bytes);
#ifdef __SANITIZE_THREAD__
    host.sanitizer_state = __tsan_get_current_fiber();
    fiber.sanitizer_state = __tsan_create_fiber(0);
#endif
  }
}

UNCHECKED static void run_block() {
  for (unsigned rank = 0; rank < n_threads; ++rank) ready.append(threads + rank, threads + rank);
  n_finished = 0;
  __tsan_release(&block_started);
  yield();
  __tsan_acquire(&block_ended);
  if (!error && n_finished < n_threads) error = "some threads never reach a barrier or shuffle";
}

// `shape` is the grid and then the block. Returns what went wrong, or null.
UNCHECKED static const char* run_grid(const dim3* shape, void (*thread_body)()) {
  if (error) {  // the last launch left its fibers in mid-kernel
    for (Fiber& fiber : threads) fiber.started = false;
    for (Barrier& barrier : warp_barriers) barrier = {};
    block_barrier = {};
    ready = {};
    error = nullptr;
  }
  gridDim = shape[0];
  blockDim = shape[1];
  n_threads = blockDim.x * blockDim.y * blockDim.z;
  body = thread_body;
  host.started = true;
  current = &host;
  prepare_threads();
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < gridDim.x && !error; ++blockIdx.x) run_block();
    }
  }
  return error;
}

}  // namespace fibers
