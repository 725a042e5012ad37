// A prefix sum across the blocks of one launch, by decoupled look-back (Merrill and Garland 2016).
#pragma once

#include "cuda/warp.h"

namespace splat {

// Blocks take their place in the order in which they start, so none waits for a block that is not running.
// Holds one barrier; `counter` starts at zero.
INLINE int take_ticket(u32* counter) {
  __shared__ u32 ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(counter, 1u);
  __syncthreads();
  return ticket;
}

// One word per block, zero at first. State and sum share the word, so no fence is needed and sums are
// limited to 30 bits.
struct LookBack {
  static constexpr u32 kOwnSum = 1u << 30, kPrefixSum = 1u << 31, kSumBits = kOwnSum - 1;
  volatile u32* words;
  i64 stride;
  int ticket;

  INLINE void publish(u32 own) const { words[ticket * stride] = own | kOwnSum; }

  // The sum over all earlier blocks. Call after `publish`, as late as possible.
  INLINE u32 resolve(u32 own) const {
    u32 before = 0;
    for (int block = ticket - 1; block >= 0; --block) {
      u32 word;
      while ((word = words[block * stride]) == 0) __nanosleep(20);
      before += word & kSumBits;
      if (word & kPrefixSum) break;
    }
    words[ticket * stride] = (before + own) | kPrefixSum;
    return before;
  }
};

}  // namespace splat
