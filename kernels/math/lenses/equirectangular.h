// Panorama: longitude and latitude.
#pragma once

#include "math/lenses/projection.h"

namespace splat {

template <>
struct Projection<CameraAxis::kEquirectangular> {
  static constexpr bool kPerspective = false, kRearAxisIsRim = false;

  template <class T>
  INLINE static Vector2<T> to_plane(const Vector3<T>& p) {
    // A point on the polar axis has no longitude. Moving it off by a microradian keeps the Jacobian finite.
    const Mask on_pole = max(abs(primal(p.x)), abs(primal(p.z))) < 1e-6f * abs(primal(p.y));
    const T z = select(on_pole, p.z + 2e-6f * p.y, p.z);
    return {atan2(p.x, z), atan2(p.y, sqrt(p.x * p.x + z * z))};
  }

  INLINE static Mask to_ray(Vec2 plane, Vec3& ray) {
    Real sin_longitude, cos_longitude, cos_latitude;
    sincospi(plane.x * (1.f / kPi), sin_longitude, cos_longitude);
    sincospi(plane.y * (1.f / kPi), ray.y, cos_latitude);
    ray.x = sin_longitude * cos_latitude;
    ray.z = cos_longitude * cos_latitude;
    return abs(plane.y) <= kPi / 2;
  }
};

}  // namespace splat
