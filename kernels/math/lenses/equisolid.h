// Equal-area fisheye: radius 2 sin(θ / 2).
#pragma once

#include "math/lenses/projection.h"

namespace splat {

template <>
struct Projection<CameraAxis::kEquisolid> {
  static constexpr bool kPerspective = false, kRearAxisIsRim = true;

  // 2 sin(θ / 2) / r = sqrt(2 / (d (d + z))) with d = |p|, which is smooth on the axis.
  template <class T>
  INLINE static Vector2<T> to_plane(const Vector3<T>& p) {
    const T r2 = p.x * p.x + p.y * p.y, d = sqrt(r2 + p.z * p.z);
    const T d_plus_z = select(primal(p.z) > 0.f, d + p.z, r2 * reciprocal(d - p.z));  // no cancellation
    const T factor = sqrt(2.f * reciprocal(d * d_plus_z));
    return {p.x * factor, p.y * factor};
  }

  INLINE static Mask to_ray(Vec2 plane, Vec3& ray) {
    const Real q = dot(plane, plane), half_cosine = sqrt(max(1.f - .25f * q, 0.f));
    ray = {plane.x * half_cosine, plane.y * half_cosine, 1.f - .5f * q};
    return q <= 4.f;
  }
};

}  // namespace splat
