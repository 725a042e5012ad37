// Gradients in memory, for autograd and for steps of several passes.
#pragma once

#include "pointwise/storage.h"

namespace splat {

// The gradient of the core fields. After them comes what else the optimiser needs from the views: the
// resolution at which they drew the splat if it is lean, and else what `MeanRule` feeds the second moment.
struct CoreGradient {
  Real field[kCoreFields + 3];
};
using ViewSums = Attribute<kCoreFields, kViewSums, kCoreAttributes>;

struct GradientTable {
  Fine* core_gradient;       // [bundles, 14 + view_sums, 32]
  u8* core_gradient_scales;  // [bundles, 6, 32] if light
  Coarse* sh_gradient;       // [bundles, sh_fields, 32]
  u8* sh_gradient_scales;    // [bundles, sh_degree, 32] if light

  INLINE Values<Fine> core() const {
    return {core_gradient, kCoreFields + kViewSums, core_gradient_scales, kCoreAttributes + 1};
  }
  INLINE Values<Coarse> sh() const { return {sh_gradient, kShFields, sh_gradient_scales, kShDegree}; }
};

template <class Visit>
INLINE void for_each_gradient_attribute(Visit visit) {
  for_each_core_attribute(visit);
  if constexpr (kViewSums > 0) visit(ViewSums{});
}

}  // namespace splat
