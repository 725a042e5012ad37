// The projection's backward pass fused with the regularisers and Adam, so that no gradient buffer exists.
// One lane takes one splat. Splats that no view sees are neither read nor written.
#pragma once

#include "math/adam.h"
#include "pointwise/backpropagate.h"

namespace splat {

struct Step {
  Backward backward;
  float* core_moments;  // [bundles, 28, 32]: first and second, field by field
  float* sh_moments;    // [bundles, 2 * sh_fields, 32]
  float* steps;         // [bundles, 1, 32]
  float* scores;        // [bundles, 2, 32]: the sum of densification scores, and how many went into it
  float core_rates[14];
  float sh_rate;
  float opacity_penalty;  // the loss per unit of one splat's opacity
  float scale_penalty;    // and of one of its scales
  int count;
};

// Steps kCount fields from `first` on. All loads come before all stores, which keeps many in flight on a GPU.
template <int kCount, class RateOf>
INLINE void descend(const Lanes& lanes, Mask seen, const Adam& adam, float* table, float* moment_table,
                    int fields, int first, const Real* gradients, RateOf rate_of) {
  Real values[kCount];
  Moments moments[kCount];
  UNROLL for (int i = 0; i < kCount; ++i) {
    values[i] = lanes.load(table, fields, first + i);
    moments[i] = {lanes.load(moment_table, 2 * fields, 2 * (first + i)),
                  lanes.load(moment_table, 2 * fields, 2 * (first + i) + 1)};
  }
  UNROLL for (int i = 0; i < kCount; ++i) {
    lanes.store(table, fields, first + i, values[i] - rate_of(i) * adam.direction(moments[i], gradients[i]),
                seen);
    lanes.store(moment_table, 2 * fields, 2 * (first + i), moments[i].first, seen);
    lanes.store(moment_table, 2 * fields, 2 * (first + i) + 1, moments[i].second, seen);
  }
}

template <int kBand = 1>
INLINE void descend_sh(const Step& p, const Lanes& lanes, Mask seen, const Adam& adam,
                       const ColorGradient& color) {
  if constexpr (kBand <= kShDegree) {
    if (kBand > p.backward.cloud.active_degree) return;
    constexpr int kFirst = 3 * (kBand * kBand - 1);
    descend<3 * (2 * kBand + 1)>(lanes, seen, adam, p.backward.cloud.sh, p.sh_moments, kShFields, kFirst,
                                 color.coefficients + 3 + kFirst, [&](int) { return p.sh_rate; });
    descend_sh<kBand + 1>(p, lanes, seen, adam, color);
  }
}

// One view's evidence that a splat should be divided.
INLINE Real score_of(const Camera& camera, const RowGradient& row, const PrimitiveGradient& gradient) {
  if constexpr (kScoreKind == ScoreKindAxis::kError) {
    const Real weight = row.field[kScoreWeight],
               error = row.field[kScore] / select(weight > 0.f, weight, Real(1.f));
    return or_zero(error > 0.f, exp2(.4f * log2(error)));
  } else {
    const Vec2 normalised = {.5f * camera.width * gradient.pixel.x, .5f * camera.height * gradient.pixel.y};
    return sqrt(dot(normalised, normalised));
  }
}

INLINE void run(const Step& p, const Lanes& lanes) {
  const u32 set = seen_by_any_view(p.backward.cloud, lanes);
  const Mask seen = lanes.member_of(set);
  if (kPoseGradient ? set == 0 : !any(seen)) return;  // sums over a bundle need all of its lanes

  const Real step = lanes.load(p.steps, 1, 0) + 1.f;
  const Adam adam(step);
  lanes.store(p.steps, 1, 0, step, seen);

  const ColorGradient color = color_backward(p.backward, lanes);
  descend_sh(p, lanes, seen, adam, color);

  const Shape shape(lanes, p.backward.cloud.core);
  EllipsoidGradient gradient =
      shape_backward(p.backward, lanes, shape,
                     [&](const Camera& camera, Mask in_view, const RowGradient& row, const auto& primitive) {
                       if constexpr (kScoreKind != ScoreKindAxis::kNone) {
                         const Real sum = lanes.load(p.scores, 2, 0), views = lanes.load(p.scores, 2, 1);
                         lanes.store(p.scores, 2, 0, sum + score_of(camera, row, primitive), in_view);
                         lanes.store(p.scores, 2, 1, views + 1.f, in_view);
                       }
                     });
  gradient.center += color.mean;
  gradient.log_opacity += p.opacity_penalty * shape.opacity;
  UNROLL for (int i = 0; i < 3; ++i) gradient.log_scales[i] += p.scale_penalty * shape.scales[i];

  Real fields[kCoreFields];
  shape.backward(gradient, fields);
  UNROLL for (int i = 0; i < 3; ++i) fields[kBaseColor + i] = color.coefficients[i];
  descend<kCoreFields>(lanes, seen, adam, p.backward.cloud.core, p.core_moments, kCoreFields, 0, fields,
                       [&](int i) { return p.core_rates[i]; });
}

LANES_KERNEL(step, Step)

}  // namespace splat
