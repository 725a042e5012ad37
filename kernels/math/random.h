// Random numbers as a hash of (key, item), so that they do not depend on threads or back end.
#pragma once

#include "math/vector.h"

namespace splat {

// A bijection on 32 bits in which every input bit flips each output bit about half of the time.
INLINE Int scramble(Int x) {
  x = wrapping_multiply(x ^ ((x >> 16) & 0xffff), 0x7feb352d);
  x = wrapping_multiply(x ^ ((x >> 15) & 0x1ffff), static_cast<int>(0x846ca68bu));
  return x ^ ((x >> 16) & 0xffff);
}

struct Random {
  Int state;

  // The host derives `key` from the seed, the step and the purpose.
  INLINE Random(int key, Int item) : state(scramble(item) ^ key) {}

  INLINE Int bits() { return state = scramble(state ^ 0x5bd1e995); }

  // In (0, 1), both ends excluded.
  INLINE Real uniform() { return (to_real(bits() & 0x7fffff) + .5f) * 0x1p-23f; }

  // Two standard normal numbers (Box and Muller).
  INLINE Vec2 normals() {
    const Real radius = sqrt(max(-2.f * log(uniform()), 0.f));
    Vec2 direction;
    sincospi(2.f * uniform(), direction.y, direction.x);
    return radius * direction;
  }
};

}  // namespace splat
