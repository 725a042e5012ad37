// Shares a kernel's tasks among threads. Each takes the next task when it is free, so a slow core takes
// fewer.
#pragma once

#include "math/platform.h"

namespace splat {

// The second argument of every CPU entry point.
struct Pool {
  // `GOMP_parallel` of torch's OpenMP runtime, or its like from cpu/team.cpp, which may use fewer threads.
  void (*fork_join)(void (*function)(void*), void* data, unsigned threads, unsigned flags);
  int threads;
};

// Fading gradients and moments reach the denormal range, where many CPUs are a hundred times slower.
class FlushDenormals {
#if defined(__x86_64__)
  const u32 saved_ = __builtin_ia32_stmxcsr();

 public:
  FlushDenormals() { __builtin_ia32_ldmxcsr(saved_ | 0x8040); }
  ~FlushDenormals() { __builtin_ia32_ldmxcsr(saved_); }
#elif defined(__aarch64__)
  // In assembly, because GCC and Clang have no builtin in common.
  u64 saved_;
  static void set_control(u64 bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }

 public:
  FlushDenormals() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    set_control(saved_ | 1 << 24);  // FZ, which covers operands and results
  }
  ~FlushDenormals() { set_control(saved_); }
#endif
};

// Calls `task(index, worker)` for every index below `count`, in any order. `worker` is below `pool.threads`,
// and no two tasks with the same worker overlap.
template <class Task>
void parallel_for(const Pool& pool, i64 count, const Task& task) {
  struct Job {
    const Task& task;
    i64 count;
    alignas(64) i64 next_index;
    int next_worker;

    __attribute__((flatten)) static void work(void* data) {
      Job& job = *static_cast<Job*>(data);
      [[maybe_unused]] const FlushDenormals flush;
      const int worker = __atomic_fetch_add(&job.next_worker, 1, __ATOMIC_RELAXED);
      for (i64 index; (index = __atomic_fetch_add(&job.next_index, 1, __ATOMIC_RELAXED)) < job.count;) {
        job.task(index, worker);
      }
    }
  } job{task, count, 0, 0};

  void (*volatile work)(void*) = Job::work;  // one compiled body, so one rounding, however it is run
  if (pool.threads > 1 && count > 1) return pool.fork_join(work, &job, pool.threads, 0);
  work(&job);
}

// Part `part` of `count` items cut into `parts` nearly equal ranges.
struct Range {
  i64 begin, end;
  Range(i64 count, i64 part, i64 parts) : begin(count * part / parts), end(count * (part + 1) / parts) {}
};

}  // namespace splat

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define CPU_KERNEL(name, Params) EXPORTED void name(const Params& p, const Pool& pool)
