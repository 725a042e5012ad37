// Nothing but multiply-adds, in enough independent chains to fill every unit that does them.
#pragma once

#include "cpu/parallel.h"
#include "math/real.h"

namespace splat {

struct MultiplyAdds {
  float* results;  // [tasks]
  float factor;
  int tasks;
  int rounds;
};

constexpr int kChains = 12;

CPU_KERNEL(multiply_adds, MultiplyAdds) {
  parallel_for(pool, p.tasks, [&](i64 task, int) {
    Real values[kChains], total = 0.f;
    UNROLL
    for (int i = 0; i < kChains; ++i) values[i] = to_real(lane_numbers() + i);
    for (int round = 0; round < p.rounds; ++round) {
      UNROLL
      for (Real& value : values) value = value * p.factor + p.factor;
    }
    UNROLL
    for (const Real& value : values) total += value;
    p.results[task] = sum_lanes(total);
  });
}

}  // namespace splat
