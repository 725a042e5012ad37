// Row gradients to the gradients of one splat, summed over the views that see it. Colour and shape go in two
// passes, so that a caller can spend the many SH gradients before the geometry needs the registers.
#pragma once

#include "pointwise/cloud.h"

namespace splat {

struct Backward {
  Cloud cloud;
  const i64* ends;             // [2, views, bundles]
  const float* row_gradients;  // [_, gradient_floats]
  // Each bundle's share of the gradient for a small motion of the camera's frame: the force through colour,
  // the force through shape, and the torque. Bundles that no view sees are not written.
  float* twists;  // [views, bundles, 9] if pose_gradient
};

INLINE u32 seen_by_any_view(const Cloud& cloud, const Lanes& lanes) {
  u32 seen = 0;
  for (int view = 0; view < cloud.views; ++view) seen |= visible_set(cloud, lanes, view);
  return seen;
}

INLINE RowGradient load_row_gradient(const Backward& p, const Lanes& lanes, int view) {
  return lanes.load_packed<RowGradient>(
      p.row_gradients + first_row(p.cloud, lanes, view, p.ends) * kGradientFloats,
      visible_set(p.cloud, lanes, view));
}

INLINE void write_twist(const Backward& p, const Lanes& lanes, int view, int part, Vec3 value) {
  if constexpr (kPoseGradient) {
    float* sums = p.twists + (i64{view} * p.cloud.bundles + lanes.bundle) * 9 + 3 * part;
    lanes.write_sum(sums[0], value.x), lanes.write_sum(sums[1], value.y), lanes.write_sum(sums[2], value.z);
  }
}

struct ColorGradient {
  Real coefficients[3 + kShFields];  // the base colour, then the fields of the `sh` table
  Vec3 mean;                         // through the viewing direction
};

INLINE ColorGradient color_backward(const Backward& p, const Lanes& lanes) {
  ColorGradient total{};
  for (int view = 0; view < p.cloud.views; ++view) {
    const Camera& camera = p.cloud.cameras[view];
    const Mask seen = lanes.member_of(visible_set(p.cloud, lanes, view));
    Vec3 by_offset{};
    if (any(seen)) {
      const RowGradient row = load_row_gradient(p, lanes, view);
      const Vec3 by_color = {row.field[kColorGradient], row.field[kColorGradient + 1],
                             row.field[kColorGradient + 2]};
      const auto add = [&](int k, Real harmonic) {
        Real* sum = total.coefficients + 3 * k;
        sum[0] += harmonic * by_color.x, sum[1] += harmonic * by_color.y, sum[2] += harmonic * by_color.z;
      };
      add(0, kShC0);

      const Vec3 offset = offset_from(camera, load_vec3(lanes, p.cloud.core, kCoreFields, kMean));
      const Real inverse_distance = 1.f / length(offset);
      const Vec3 direction = or_zero(seen, inverse_distance * offset);
      Vec3 by_direction{};
      for_each_harmonic<kShDegree>(as_variables(direction, Real(1.f)), p.cloud.active_degree,
                                   [&](int k, const Dual<Real, 3>& harmonic) {
                                     add(k, harmonic.value);
                                     by_direction +=
                                         dot(by_color, load_sh(p.cloud, lanes, k)) *
                                         Vec3{harmonic.slope[0], harmonic.slope[1], harmonic.slope[2]};
                                   });
      by_offset = inverse_distance * (by_direction - dot(by_direction, direction) * direction);
      by_offset = or_zero(seen && is_finite(dot(by_offset, by_offset)), by_offset);
      total.mean += by_offset;
    }
    write_twist(p, lanes, view, 0, rotate_to_camera(camera, by_offset));
  }
  return total;
}

// Calls `observe(camera, seen, row gradient, primitive gradient)` for each view, and returns the world's
// gradient.
template <class Observe>
INLINE EllipsoidGradient shape_backward(const Backward& p, const Lanes& lanes, const Shape& shape,
                                        Observe observe) {
  const Ellipsoid in_world = load_ellipsoid(p.cloud, lanes, shape);
  EllipsoidGradient total{};
  for (int view = 0; view < p.cloud.views; ++view) {
    const Mask seen = lanes.member_of(visible_set(p.cloud, lanes, view));
    Vec3 force{}, torque{};
    if (any(seen)) {
      const Camera& camera = p.cloud.cameras[view];
      const RowGradient row = load_row_gradient(p, lanes, view);
      const Ellipsoid splat = to_camera(camera, in_world);
      const PrimitiveGradient gradient =
          Primitive(camera, splat, to_pixel(camera, splat.center), seen).backward(camera, splat, row);
      observe(camera, seen, row, gradient);

      const EllipsoidGradient& local = gradient.ellipsoid;
      force = or_zero(seen, local.center);
      torque = or_zero(seen, local.torque + cross(splat.center, local.center));
      total.center += rotate_to_world(camera, force);
      total.torque += rotate_to_world(camera, or_zero(seen, local.torque));
      UNROLL for (int i = 0; i < 3; ++i) total.log_scales[i] += or_zero(seen, local.log_scales[i]);
      total.log_opacity += or_zero(seen, local.log_opacity);
    }
    write_twist(p, lanes, view, 1, force);
    write_twist(p, lanes, view, 2, torque);
  }
  if (kMip && p.cloud.low_pass) low_pass_backward(in_world, lanes.load(p.cloud.low_pass), total);
  return total;
}

}  // namespace splat
