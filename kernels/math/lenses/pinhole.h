// Perspective: radius tan θ.
#pragma once

#include "math/lenses/projection.h"

namespace splat {

template <>
struct Projection<CameraAxis::kPinhole> {
  static constexpr bool kPerspective = true, kRearAxisIsRim = false;

  template <class T>
  INLINE static Vector2<T> to_plane(const Vector3<T>& p) {
    const T inverse_z = reciprocal(p.z);
    return {p.x * inverse_z, p.y * inverse_z};
  }

  INLINE static Mask to_ray(Vec2 plane, Vec3& ray) {
    ray = (1.f / sqrt(dot(plane, plane) + 1.f)) * Vec3{plane.x, plane.y, 1.f};
    return ray.z > 0.f;
  }
};

}  // namespace splat
