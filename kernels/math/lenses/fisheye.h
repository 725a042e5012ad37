// Equidistant fisheye: radius θ.
#pragma once

#include "math/lenses/projection.h"

namespace splat {

template <>
struct Projection<CameraAxis::kFisheye> {
  static constexpr bool kPerspective = false, kRearAxisIsRim = true;

  template <class T>
  INLINE static Vector2<T> to_plane(const Vector3<T>& p) {
    const T r2 = p.x * p.x + p.y * p.y, r = sqrt(r2);
    // Near the axis θ / r is 0 / 0 and its derivatives cancel badly, so use the series in t = tan² θ.
    const T inverse_z = reciprocal(p.z), t = r2 * (inverse_z * inverse_z);
    const T series = (((((1.f / 9) * t + -1.f / 7) * t + 1.f / 5) * t + -1.f / 3) * t + 1.f) * inverse_z;
    const T factor = select(primal(r) < .125f * primal(p.z), series, atan2(r, p.z) * reciprocal(r));
    return {p.x * factor, p.y * factor};
  }

  INLINE static Mask to_ray(Vec2 plane, Vec3& ray) {
    const Real theta = max(sqrt(dot(plane, plane)), 1e-12f);
    Real sine, cosine;
    sincospi(theta * (1.f / kPi), sine, cosine);
    ray = {plane.x * (sine / theta), plane.y * (sine / theta), cosine};
    return theta <= kPi;
  }
};

}  // namespace splat
