// SCATTER_KERNEL(name, Params) calls run(const Params&, int group, int item) for `p.groups` groups of
// `p.count / p.groups` items, which may `accumulate` into memory that no other group touches.
//
// CUDA runs a thread per item, and adds atomically. The CPU runs a thread per group, and adds in the order of
// the items, so its sums are the same in every run and for any number of threads.
#pragma once

#include "pointwise/launch.h"

namespace splat {

#if SPLAT_CUDA
template <class T>
INLINE void accumulate(T* sum, T value) {
  atomicAdd(sum, value);
}

#define SCATTER_KERNEL(name, Params)                                 \
  CUDA_KERNEL(name, Params, 128) {                                   \
    const u32 items = p.count / p.groups, index = thread_id();       \
    if (thread_id() < p.count) run(p, index / items, index % items); \
  }
#else
template <class T>
INLINE void accumulate(T* sum, T value) {
  *sum += value;
}

template <class Params>
void run_groups(const Params& params, const Pool& pool) {
  parallel_for(pool, params.groups, [&](i64 group, int) {
    const Params p = params;
    for (int item = 0, items = p.count / p.groups; item < items; ++item) run(p, group, item);
  });
}

#define SCATTER_KERNEL(name, Params) \
  CPU_KERNEL(name, Params) { run_groups(p, pool); }
#endif

}  // namespace splat
