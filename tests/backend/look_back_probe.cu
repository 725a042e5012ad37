// One block's look-back, over words that the test has set.
#include "cuda/look_back.h"

namespace splat {

struct LookBackProbe {
  u32* words;   // [ticket + 1]
  u32* before;  // [32]: what each lane gets
  int ticket;
  int own;
};

CUDA_KERNEL(look_back, LookBackProbe, 32, 1) {
  p.before[lane_id()] = LookBack{p.words, 1, p.ticket}.scan_by_warp(p.own);
}

}  // namespace splat
