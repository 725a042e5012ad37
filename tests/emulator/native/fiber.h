// Stacks, and the switch between them. `swapcontext` makes a system call at every switch, which is far too
// slow for shuffles, so it serves only where there is no assembly below.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

// Present only in a process that runs under AddressSanitizer.
extern "C" __attribute__((weak, visibility("default"))) void __asan_unpoison_memory_region(void*, size_t);

namespace emulator {

constexpr size_t kStackBytes = 256 << 10;

#if defined(__x86_64__) || defined(__aarch64__)

// A suspended fiber is its stack pointer; the callee-saved registers lie on that stack.
using Context = void**;
extern "C" void switch_context(Context* from, const Context* to);

#if defined(__x86_64__)
// Six registers, the return address, and a null one above it that aligns the stack and ends backtraces.
constexpr int kFrameWords = 8, kEntryWord = 6;
asm(R"(
  .pushsection .text
switch_context:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");
#else
constexpr int kFrameWords = 20, kEntryWord = 11;
asm(R"(
  .pushsection .text
  .balign 4
switch_context:
  sub sp, sp, #160
  stp x19, x20, [sp, #0];   stp x21, x22, [sp, #16];  stp x23, x24, [sp, #32]
  stp x25, x26, [sp, #48];  stp x27, x28, [sp, #64];  stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96];    stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  ldr x2, [x1]
  mov sp, x2
  ldp x19, x20, [sp, #0];   ldp x21, x22, [sp, #16];  ldp x23, x24, [sp, #32]
  ldp x25, x26, [sp, #48];  ldp x27, x28, [sp, #64];  ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96];    ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  add sp, sp, #160
  mov x2, x30
  mov x30, xzr  // a null return address ends a new fiber's backtraces
  ret x2
  .popsection
)");
#endif

inline void make_context(Context* context, char* stack, void (*entry)()) {
  void** frame = reinterpret_cast<void**>(stack + kStackBytes) - kFrameWords;
  for (int word = 0; word < kFrameWords; ++word) frame[word] = nullptr;
  frame[kEntryWord] = reinterpret_cast<void*>(entry);
  *context = frame;
}

#else

using Context = ucontext_t;

inline void switch_context(Context* from, const Context* to) { swapcontext(from, to); }

inline void make_context(Context* context, char* stack, void (*entry)()) {
  getcontext(context);
  context->uc_stack = {.ss_sp = stack, .ss_size = kStackBytes};
  makecontext(context, entry, 0);
}

#endif

// Stacks outlive launches, since mapping one costs more than running most threads.
class StackPool {
 public:
  char* take() {
    if (idle_.empty()) return all_.emplace_back(map());
    char* stack = idle_.back();
    idle_.pop_back();
    return stack;
  }

  void give_back(char* stack) { idle_.push_back(stack); }

  // After a fault, threads are dropped mid-call, and the red zones of their frames are still marked.
  void reclaim_all() {
    idle_ = all_;
    if (!__asan_unpoison_memory_region) return;
    for (char* stack : all_) __asan_unpoison_memory_region(stack, kStackBytes);
  }

 private:
  char* map() const {
    constexpr size_t kGuardBytes = 64 << 10, kStaggerBytes = 64 << 10;
    void* memory = mmap(nullptr, kGuardBytes + kStaggerBytes + kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE) != 0) {
      std::perror("emulator: cannot map a stack");
      std::abort();
    }
    // Stacks at equal offsets in their pages would all compete for the same few cache sets.
    return static_cast<char*>(memory) + kGuardBytes + all_.size() * 7 * 64 % kStaggerBytes;
  }

  std::vector<char*> all_, idle_;
};

}  // namespace emulator
