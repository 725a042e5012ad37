// The points that one `Real` holds: one on CUDA, a vector's worth on the CPU. Addresses that differ from
// point to point are worked out in `Real` code, and then followed lane by lane.
#pragma once

#include "math/vector.h"

namespace splat {

constexpr int kStrip = SPLAT_LANES;

#if SPLAT_CUDA
template <class T>
INLINE T lane_of(T x, int) {
  return x;
}
INLINE void set_lane(Real& x, int, float value) { x = value; }
INLINE Real real_of(const float* lanes) { return *lanes; }
#else
template <class Vector>
INLINE auto lane_of(const Vector& x, int lane) {
  return x.v[lane];
}
INLINE bool lane_of(Mask mask, int lane) { return bits_of(mask) >> lane & 1; }
INLINE void set_lane(Real& x, int lane, float value) { x.v[lane] = value; }
INLINE Real real_of(const float* lanes) { return load(lanes); }
#endif

struct Strip {
  i64 first;
  int used;

  INLINE Strip(int number, int points)
      : first(i64{number} * kStrip), used(kStrip == 1 ? 1 : min(points - number * kStrip, kStrip)) {}

  // Lanes past the last point hold zeros.
  INLINE Vec3 load(const float* xyz) const {
    const float* from = xyz + 3 * first;
    float last[3 * kStrip];
    if (used < kStrip) {
      for (int i = 0; i < 3 * kStrip; ++i) last[i] = i < 3 * used ? from[i] : 0.f;
      from = last;
    }
    float columns[3][kStrip];  // compilers turn this form into a few shuffles
    for (int lane = 0; lane < kStrip; ++lane) {
      UNROLL
      for (int axis = 0; axis < 3; ++axis) columns[axis][lane] = from[3 * lane + axis];
    }
    return {real_of(columns[0]), real_of(columns[1]), real_of(columns[2])};
  }

  INLINE void store(float* xyz, Vec3 point) const {
    for (int lane = 0; lane < used; ++lane) {
      float* to = xyz + 3 * (first + lane);
      to[0] = lane_of(point.x, lane), to[1] = lane_of(point.y, lane), to[2] = lane_of(point.z, lane);
    }
  }
};

}  // namespace splat
