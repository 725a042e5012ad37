// Row gradients to the gradients of one splat, summed over the views that see it. Colour and shape go in two
// passes, so that a caller can spend the many SH gradients before the geometry needs the registers.
#pragma once

#include "math/intrinsics.h"
#include "math/rules.h"
#include "math/surface.h"
#include "pointwise/cloud.h"
#include "pointwise/gradient_table.h"

namespace splat {

// The gradients of a camera that the variant has. Forces and torques are for small motions of its frame.
enum CameraField {
  kColorForce = 0,
  kPoseField = 3,                  // the force through shape, then the torque
  kLensField = 9 * kPoseGradient,  // `LensField`
  kMotionField = kLensField +
      kLensFields * kLensGradient,  // of the shutter: as the pose's, times each splat's time
};
static_assert(kCameraFields == kMotionField + 6 * kShutter);

// Sums over views, for densification.
enum ScoreField {
  kSplitScore,
  kScoredViews,
  kSaliency,  // the squared slope of the loss in ln opacity: about how much the images would miss the splat
  kScoreFields
};

struct Backward {
  Cloud cloud;
  const i64* ends;             // [2, views, bundles]
  const float* rows;           // [_, row_floats]
  const float* row_gradients;  // [_, gradient_floats]
  // Each bundle's share of the cameras' gradients. Bundles that no view sees are not written.
  float* by_cameras;  // [views, bundles, camera_fields] if camera_gradient
  float* scores;      // [bundles, 3, 32] if scored: `ScoreField`
  int revives;        // whether a colour that was clamped to 0 still takes a gradient that would raise it
};

INLINE RowGradient load_row_gradient(const Backward& p, const Lanes& lanes, int view) {
  return lanes.load_packed<RowGradient>(
      p.row_gradients + first_row(p.cloud, lanes, view, p.ends) * kGradientFloats,
      visible_set(p.cloud, lanes, view));
}

// Of the splats in a view, the lean method steps only those that a pixel gave a gradient.
INLINE Mask is_drawn(const RowGradient& row) {
  const Real* const color = row.field + kColorGradient;
  return abs(color[0]) + abs(color[1]) + abs(color[2]) + abs(row.field[kZerothMoment]) != 0.f;
}

// From before the clamp.
INLINE Vec3 load_color_gradient(const Backward& p, const Lanes& lanes, int view) {
  const RowGradient sums = load_row_gradient(p, lanes, view);
  const Row row = lanes.load_packed<Row>(p.rows + first_row(p.cloud, lanes, view, p.ends) * kRowFloats,
                                         visible_set(p.cloud, lanes, view));
  const float passing_below = p.revives ? 0.f : -kHuge;
  const auto channel = [&](int i) {
    const Real gradient = sums.field[kColorGradient + i];
    return or_zero(row.color[i] > 0.f || gradient < passing_below, gradient);
  };
  return {channel(0), channel(1), channel(2)};
}

struct CameraGradient {
  Real field[kCameraFields + 1];  // never empty

  INLINE void set(int first, Vec3 v) { field[first] = v.x, field[first + 1] = v.y, field[first + 2] = v.z; }

  INLINE void set_twist(int first, Real weight, Vec3 center, const EllipsoidGradient& gradient) {
    set(first, weight * gradient.center);
    set(first + 3, weight * (gradient.torque + cross(center, gradient.center)));
  }

  // Every lane of the bundle must call it.
  template <int kFirst, int kEnd>
  INLINE void write(const Backward& p, const Lanes& lanes, int view, Mask seen) const {
    if constexpr (kFirst < kEnd) {
      float* sums = p.by_cameras + (i64{view} * p.cloud.bundles + lanes.bundle) * kCameraFields;
      UNROLL
      for (int i = kFirst; i < kEnd; ++i) lanes.write_sum(sums[i], or_zero(seen, field[i]));
    }
  }
};

struct ColorGradient {
  Real coefficients[3 + kShFields];  // the base colour, then the fields of the `sh` table
  Vec3 mean;                         // through the viewing direction
  Vec3 mean_magnitude;               // its share of what `MeanRule` feeds the second moment
};

INLINE ColorGradient color_backward(const Backward& p, const Lanes& lanes) {
  ColorGradient total{};
  for (int view = 0; view < p.cloud.views; ++view) {
    const Camera& camera = p.cloud.cameras[view];
    const Mask seen = lanes.member_of(visible_set(p.cloud, lanes, view));
    Vec3 by_offset{};
    if (any(seen)) {
      const Vec3 by_color = load_color_gradient(p, lanes, view);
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
      if constexpr (kMeanRule) {
        const Ellipsoid splat = load_ellipsoid(p.cloud, lanes, Shape(lanes, p.cloud.core));
        total.mean_magnitude += or_zero(seen, MeanRule(splat).for_second_moment(by_offset, length(offset)));
      }
    }
    if constexpr (kPoseGradient) {
      CameraGradient by_camera;
      by_camera.set(kColorForce, rotate_to_camera(camera, by_offset));
      by_camera.write<kColorForce, kPoseField>(p, lanes, view, seen);
    }
  }
  return total;
}

// Records one view's evidence that a splat should be divided, or could be spared.
INLINE void add_score(const Backward& p, const Lanes& lanes, Mask seen, const Camera& camera,
                      const RowGradient& row, Vec2 by_pixel) {
  Real score;
  if constexpr (kScoreKind == ScoreKindAxis::kError) {
    const Real weight = row.field[kScoreWeight],
               error = row.field[kScore] / select(weight > 0.f, weight, Real(1.f));
    score = or_zero(error > 0.f, exp2(.4f * log2(error)));
  } else {
    const Vec2 normalised = {.5f * camera.width * by_pixel.x, .5f * camera.height * by_pixel.y};
    score = sqrt(dot(normalised, normalised));
  }
  constexpr int kUsed = kScoreKind == ScoreKindAxis::kError ? kScoreFields : kSaliency;
  Real sums[kScoreFields] = {score, 1.f, row.field[kZerothMoment] * row.field[kZerothMoment]};
  UNROLL
  for (int i = 0; i < kUsed; ++i) sums[i] += lanes.load(p.scores, kScoreFields, i);
  UNROLL
  for (int i = 0; i < kUsed; ++i) lanes.store(p.scores, kScoreFields, i, sums[i], seen);
}

// Under a scale-agnostic rule, the means' fields hold what that rule feeds the first moment.
INLINE CoreGradient core_backward(const Backward& p, const Lanes& lanes, const Shape& shape,
                                  const ColorGradient& color) {
  const Ellipsoid in_world = load_ellipsoid(p.cloud, lanes, shape);
  EllipsoidGradient total{};
  total.center = color.mean;
  Vec3 magnitude = color.mean_magnitude;
  Real resolution = 0.f;
  for (int view = 0; view < p.cloud.views; ++view) {
    Mask seen = lanes.member_of(visible_set(p.cloud, lanes, view));
    CameraGradient by_camera{};
    if (any(seen)) {
      const Camera& camera = p.cloud.cameras[view];
      const RowGradient row = load_row_gradient(p, lanes, view);
      if constexpr (kLean) seen = is_drawn(row);
      const Ellipsoid midway = to_camera(camera, in_world);
      const Real time = read_time(camera, midway.center);
      const Ellipsoid splat = at_time(camera, time, midway);
      PrimitiveGradient gradient =
          Primitive(camera, splat, to_pixel(camera, splat.center), seen).backward(camera, splat, row);
      if constexpr (kHasNormals) Surface(splat).backward(row, gradient.ellipsoid);
      if constexpr (kScored) add_score(p, lanes, seen, camera, row, gradient.pixel);

      EllipsoidGradient& local = gradient.ellipsoid;
      if constexpr (kLensGradient)
        lens_backward(camera, splat.center, gradient.pixel, by_camera.field + kLensField);
      if constexpr (kShutter) by_camera.set_twist(kMotionField, time, splat.center, local);
      local.center = turned(camera, -time, local.center), local.torque = turned(camera, -time, local.torque);
      if constexpr (kPoseGradient) by_camera.set_twist(kPoseField, 1.f, midway.center, local);

      const Vec3 by_mean = rotate_to_world(camera, or_zero(seen, local.center));
      total.center += by_mean;
      resolution += or_zero(seen, camera.fx * camera.fx / dot(splat.center, splat.center));
      if constexpr (kMeanRule)
        magnitude += or_zero(seen, MeanRule(splat).for_second_moment(by_mean, length(splat.center)));
      total.torque += rotate_to_world(camera, or_zero(seen, local.torque));
      UNROLL
      for (int i = 0; i < 3; ++i) total.log_scales[i] += or_zero(seen, local.log_scales[i]);
      total.log_opacity += or_zero(seen, local.log_opacity);
    }
    by_camera.write<kPoseGradient ? kPoseField : 0, kCameraFields>(p, lanes, view, seen);
  }
  if (kMip && p.cloud.low_pass) low_pass_backward(in_world, lanes.load(p.cloud.low_pass), total);
  if constexpr (kMeanRule) total.center = MeanRule(in_world).for_first_moment(total.center);
  if constexpr (kOwnAxes) total.center = dot_each(in_world.directions, total.center);

  CoreGradient core;
  shape.backward(total, core.field);
  UNROLL
  for (int i = 0; i < 3; ++i) core.field[kBaseColor + i] = color.coefficients[i];
  Real* const sums = core.field + ViewSums::kFirst;
  sums[0] = kLean ? resolution : magnitude.x, sums[1] = magnitude.y, sums[2] = magnitude.z;
  return core;
}

}  // namespace splat
