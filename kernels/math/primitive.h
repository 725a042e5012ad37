// This variant's primitive, and the culls that all primitives share.
#pragma once

#include "math/primitives/linearised.h"
#include "math/primitives/unscented.h"

namespace splat {

constexpr bool kMip = kPrimitive == PrimitiveAxis::kMip;
using Primitive = Conditional<kPerRay, Unscented, Linearised<kMip>>;

// A splat across the rear axis of a fisheye covers the whole rim, which no ellipse describes.
INLINE Mask straddles_rear_axis(const Ellipsoid& splat) {
  const Vec3 center = splat.whiten(splat.center), ray = splat.whiten({0.f, 0.f, -1.f}),
             miss = cross(center, ray);
  const Real reach_squared = 2.f * kLn2 * (splat.log_opacity - kLogMinAlpha);
  return dot(center, ray) > 0.f && dot(miss, miss) < reach_squared * dot(ray, ray);
}

// The culls that need no footprint. `splat` is in the camera's frame, and `pixel` is its centre's.
INLINE Mask is_candidate(const Camera& camera, const Ellipsoid& splat, Vec2 pixel) {
  Mask candidate = splat.log_opacity > kLogMinAlpha && is_projectable(camera, splat.center);
  if constexpr (Model::kPerspective) {
    candidate = candidate && abs(pixel.x - .5f * camera.width) <= 1.5f * camera.width &&
                abs(pixel.y - .5f * camera.height) <= 1.5f * camera.height;
  }
  if constexpr (Model::kRearAxisIsRim) candidate = candidate && !straddles_rear_axis(splat);
  return candidate;
}

// Non-finite parameters and overflow all end up in these sums.
INLINE Mask is_drawable(const Primitive& primitive) {
  const Footprint& f = primitive.footprint;
  return primitive.valid && f.log_opacity > kLogMinAlpha && f.ux > 0.f && f.vy > 0.f &&
         is_finite(abs(f.x) + abs(f.y) + f.ux + abs(f.uy) + f.distance * f.distance);
}

}  // namespace splat
