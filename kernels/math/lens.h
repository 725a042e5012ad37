// This variant's lens: points to pixels, its first two derivatives, and pixels back to rays.
#pragma once

#include "math/camera.h"
#include "math/lenses/distortion.h"
#include "math/lenses/equirectangular.h"
#include "math/lenses/equisolid.h"
#include "math/lenses/fisheye.h"
#include "math/lenses/pinhole.h"

namespace splat {

using Model = Projection<kCamera>;
constexpr float kNear = .002f;  // scene units; the training frame has a camera radius of 1

template <class T>
INLINE Vector2<T> plane_to_pixel(const Camera& camera, const Vector2<T>& plane) {
  const Vector2<T> moved = Distortion<kDistortion>::apply(plane, camera.coefficients);
  return {camera.fx * moved.x + camera.cx, camera.fy * moved.y + camera.cy};
}

template <class T>
INLINE Vector2<T> to_pixel(const Camera& camera, const Vector3<T>& point) {
  return plane_to_pixel(camera, Model::to_plane(point));
}

// What splats are sorted by: z for a pinhole, as viewers do, and distance otherwise.
INLINE Real sort_depth(Vec3 point) { return Model::kPerspective ? point.z : length(point); }

// Whether a point is beyond the near limit and inside the radius at which the lens folds over.
INLINE Mask is_projectable(const Camera& camera, Vec3 point) {
  const Mask beyond_near = sort_depth(point) > kNear;
  if constexpr (kDistortion == DistortionAxis::kNone) return beyond_near;
  const Vec2 plane = Model::to_plane(point);
  return beyond_near && dot(plane, plane) <= camera.max_radius * camera.max_radius;
}

// The gradients of a pixel's two coordinates with respect to the point.
struct Jacobian {
  Vec3 u, v;

  INLINE Vec2 apply(Vec3 offset) const { return {dot(u, offset), dot(v, offset)}; }
  INLINE Vec3 apply_transposed(Vec2 gradient) const { return gradient.x * u + gradient.y * v; }
};

template <class T>
INLINE Vector3<Dual<T, 3>> as_variables(const Vector3<T>& point, const T& one) {
  return {{point.x, {one, {}, {}}}, {point.y, {{}, one, {}}}, {point.z, {{}, {}, one}}};
}

INLINE Jacobian jacobian_at(const Camera& camera, Vec3 point) {
  const auto [u, v] = to_pixel(camera, as_variables(point, Real(1.f)));
  return {{u.slope[0], u.slope[1], u.slope[2]}, {v.slope[0], v.slope[1], v.slope[2]}};
}

// The gradient with respect to the point, given that with respect to its Jacobian. Hessians are symmetric, so
// this is the derivative of each of the Jacobian's rows along that row's own gradient.
INLINE Vec3 jacobian_backward(const Camera& camera, Vec3 point, const Jacobian& gradient) {
  using Along = Dual<Real, 1>;
  const auto pixel_along = [&](Vec3 d) {
    const Vector3<Along> moving = {{point.x, {d.x}}, {point.y, {d.y}}, {point.z, {d.z}}};
    return to_pixel(camera, as_variables(moving, Along{1.f, {}}));
  };
  const auto change_of_row = [](const Dual<Along, 3>& coordinate) {
    return Vec3{coordinate.slope[0].slope[0], coordinate.slope[1].slope[0], coordinate.slope[2].slope[0]};
  };
  return change_of_row(pixel_along(gradient.u).x) + change_of_row(pixel_along(gradient.v).y);
}

// Inverts `plane_to_pixel` for the `wanted` lanes, and tells where that came within 0.01 px. Newton's method
// from the centre; a step that leaves the valid disc or raises the error is halved, so it cannot cross the
// fold.
INLINE Mask pixel_to_plane(const Camera& camera, Vec2 pixel, Mask wanted, Vec2& plane) {
  Vec2 step = {(pixel.x - camera.cx) / camera.fx, (pixel.y - camera.cy) / camera.fy};
  if constexpr (kDistortion == DistortionAxis::kNone) {
    plane = step;
    return wanted;
  }
  const float resolution = 2.5e-7f * (camera.width + camera.height);  // px; a few float32 roundings
  plane = {};
  Real error = kHuge;  // px²
  for (int i = 0; i < 32; ++i) {
    // A lane stops for good, so that its result does not depend on its neighbours.
    const Mask going = wanted && error > resolution * resolution;
    if (!any(going)) break;
    const Vec2 trial = plane + step;
    const auto [u, v] = plane_to_pixel<Dual<Real, 2>>(camera, {{trial.x, {1.f, 0.f}}, {trial.y, {0.f, 1.f}}});
    const Vec2 miss = pixel - Vec2{u.value, v.value};
    const Mask better =
        going && dot(miss, miss) < error && dot(trial, trial) <= camera.max_radius * camera.max_radius;
    plane = select(better, trial, plane);
    error = select(better, dot(miss, miss), error);
    step = select(better, solve({u.slope[0], v.slope[0]}, {u.slope[1], v.slope[1]}, miss), .5f * step);
  }
  return wanted && error < max(1e-4f, resolution * resolution);
}

}  // namespace splat
