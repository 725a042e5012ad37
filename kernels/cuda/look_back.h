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
      const u32 word = wait_for(block);
      before += word & kSumBits;
      if (word & kPrefixSum) break;
    }
    words[ticket * stride] = (before + own) | kPrefixSum;
    return before;
  }

  // `publish` and `resolve` by a whole warp, for a block with just one sum. Each step back is a round trip to
  // L2 while the rest of the block idles, and here it covers 32 blocks.
  INLINE u32 scan_by_warp(u32 own) const {
    if (lane_id() == 0) publish(own);
    u32 share = 0, prefixes = 0;
    for (int block = ticket - 1 - lane_id(); !prefixes; block -= kWarp) {
      const u32 word = block < 0 ? kPrefixSum : wait_for(block);
      prefixes = ballot(word & kPrefixSum);
      if (!(prefixes & lanes_below())) share += word & kSumBits;
    }
    const u32 before = warp_sum(share);
    if (lane_id() == 0) words[ticket * stride] = (before + own) | kPrefixSum;
    return before;
  }

  INLINE u32 wait_for(int block) const {
    u32 word;
    while ((word = words[block * stride]) == 0) __nanosleep(20);
    return word;
  }
};

}  // namespace splat
