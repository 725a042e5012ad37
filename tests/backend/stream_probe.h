// A kernel that can be held up, for tests/backend/test_stream.py.
#include <unistd.h>

#include "cpu/parallel.h"

namespace splat {

struct Advance {
  u64* values;      // [count]
  const int* gate;  // [1] optional: the kernel waits until it is not 0, and gives up after 10 s
  int naps;         // of 10 ms, before it starts
  int count;
};

CPU_KERNEL(advance, Advance) {
  for (int tries = 0; p.gate && !__atomic_load_n(p.gate, __ATOMIC_ACQUIRE) && tries < 1000; ++tries)
    usleep(10'000);
  if (p.naps) usleep(10'000 * p.naps);
  parallel_for(pool, p.count,
               [&](i64 i, int worker) { p.values[i] = 3 * p.values[i] + (worker < pool.threads); });
}

}  // namespace splat
