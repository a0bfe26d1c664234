// Switches between stacks. swapcontext would do, but it makes a system call every time.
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

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__x86_64__)
#define PORTABLE_SWITCH
// The emulator's own state is shared by all fibers, so the sanitizers must not look at it.
#define INTERNAL static __attribute__((no_sanitize("address", "thread", "undefined")))
#else
// The processor mispredicts each return that follows a switch.
#define INTERNAL static inline __attribute__((always_inline))
#endif

namespace fibers {

struct Context {
  void* resume_point[5];
  bool started;
  char* stack;
  size_t stack_bytes;
  void* sanitizer_state;
};

static Context host;

INTERNAL void run_thread();  // where a new stack starts; it never returns

#ifndef PORTABLE_SWITCH

static void start_on_new_stack() { run_thread(); }

// Three times as fast as the portable version, and switches are most of the emulator's work.
INTERNAL void switch_stack(Context* from, Context* to) {
  if (!to->started) {
    to->started = true;
    to->resume_point[1] = reinterpret_cast<void*>(start_on_new_stack);
    to->resume_point[2] = to->stack + to->stack_bytes - 8;  // aligned as after a call
  }
  void **save = from->resume_point, **load = to->resume_point;
  asm volatile(
      "lea 1f(%%rip), %%rax\n"
      "mov %%rbp, 0(%0)\n mov %%rax, 8(%0)\n mov %%rsp, 16(%0)\n"
      "mov 0(%1), %%rbp\n mov 16(%1), %%rsp\n jmp *8(%1)\n"
      "1:"
      : "+D"(save), "+S"(load)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0",
        "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",
        "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
}

#else

INTERNAL void finish_switch() {
#ifdef __SANITIZE_ADDRESS__
  const void* stack;
  size_t stack_bytes;
  __sanitizer_finish_switch_fiber(nullptr, &stack, &stack_bytes);
  if (!host.stack) {  // the first switch of all is from the host
    host.stack = static_cast<char*>(const_cast<void*>(stack));
    host.stack_bytes = stack_bytes;
  }
#endif
}

INTERNAL void start_on_new_stack() {
  finish_switch();
  run_thread();
}

// __builtin_longjmp may not share a function with __builtin_setjmp.
INTERNAL __attribute__((noinline)) void jump(Context* to) {
  if (to->started) __builtin_longjmp(to->resume_point, 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = to->stack;
  context.uc_stack.ss_size = to->stack_bytes;
  makecontext(&context, start_on_new_stack, 0);
  to->started = true;
  setcontext(&context);
}

INTERNAL void switch_stack(Context* from, Context* to) {
  if (!__builtin_setjmp(from->resume_point)) {
#ifdef __SANITIZE_ADDRESS__
    void* fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
#endif
#ifdef __SANITIZE_THREAD__
    from->sanitizer_state = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(to->sanitizer_state, __tsan_switch_to_fiber_no_sync);
#endif
    jump(to);
  }
  finish_switch();
}

#endif

INTERNAL void give_stack(Context& context, size_t n_bytes) {
  context.stack = static_cast<char*>(malloc(n_bytes));
  context.stack_bytes = n_bytes;
#ifdef __SANITIZE_THREAD__
  context.sanitizer_state = __tsan_create_fiber(0);
#endif
}

}  // namespace fibers
