// The optimiser's step from a gradient table. One lane takes one splat.
#pragma once

#include "pointwise/descent.h"

namespace splat {

struct Apply {
  GradientTable gradients;
  Optimizer optimizer;
  float* core;         // [bundles, 14, 32]
  Fine* sh;            // [bundles, sh_fields, 32]
  u8* sh_scales;       // [bundles, sh_degree, 32] if light
  const u32* visible;  // [views, bundles]
  int views;
  int bundles;
  int active_degree;
  int count;
};

INLINE void run(const Apply& p, const Lanes& lanes) {
  Mask seen = lanes.member_of(seen_by_any_view(p.visible, p.views, p.bundles, lanes));
  if (!any(seen)) return;
  CoreGradient gradient;
  for_each_gradient_attribute([&](auto part) { p.gradients.core().load(lanes, part, gradient.field); });
  if constexpr (kLean) seen = gradient.field[ViewSums::kFirst] > 0.f;
  if (!any(seen)) return;

  const Descent descent(p.optimizer, lanes, seen, p.core, gradient.field + kBaseColor);
  for_each_band(p.active_degree, [&](auto band) {
    Real gradients[kShFields + 1];
    p.gradients.sh().load(lanes, band, gradients);
    descent.step_band({p.sh, kShFields, p.sh_scales, kShDegree}, band, gradients);
  });
  descent.step_core(Shape(lanes, p.core), gradient);
}

LANES_KERNEL(apply, Apply)

}  // namespace splat
