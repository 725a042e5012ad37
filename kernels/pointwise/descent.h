// One splat's optimiser step, wherever its gradients come from: regularisers, the optional rules, and Adam.
#pragma once

#include "math/random.h"
#include "math/rules.h"
#include "pointwise/gradient_table.h"

namespace splat {

struct Optimizer {
  Fine* core_first;        // [bundles, 14, 32]: Adam's moments
  FineRatio* core_second;  // [bundles, 14, 32]
  u8* core_first_scales;   // [bundles, 5, 32] if light
  Coarse* sh_first;        // [bundles, sh_fields, 32] if sh_moments
  CoarseRatio* sh_second;  // [bundles, sh_fields, 32] if sh_moments
  u8* sh_first_scales;     // [bundles, sh_degree, 32] if coded_sh_moments
  float* steps;            // [bundles, 1, 32]
  float* drawn;            // [bundles, 1, 32] if lean: steps that the splat and its ancestors took part in
  float core_rates[14];
  float sh_rate;
  float opacity_penalty;  // the loss per unit of one splat's opacity
  float scale_penalty;    // and of one of its scales
  float trust_radius;
  int run_steps;  // with this one
  int key;        // of the rounding
};

// In rates. Opposing views can cancel in the base colour's gradient, and not in a band's.
constexpr float kMostBandStep = 8.f;

// Within each call all loads come before all stores, which keeps many in flight on a GPU.
class Descent {
 public:
  INLINE Descent(const Optimizer& optimizer, const Lanes& lanes, Mask seen, float* core,
                 const Real* by_base_color)
      : p_(optimizer),
        lanes_(lanes),
        seen_(seen),
        core_(core),
        step_(lanes.load(p_.steps, 1, 0) + 1.f),
        adam_(step_) {
    if constexpr (kQuantised) {
      Random random(p_.key, lanes.item());
      dither_ = {random.uniform(), random.uniform(), random.uniform()};
    }
    if constexpr (kTrustRegion) {
      const Real opacity = sigmoid(lanes.load(core, kCoreFields, kOpacityLogit));
      UNROLL
      for (int i = 0; i < 3; ++i)
        colors_[i] = {lanes.load(core, kCoreFields, kBaseColor + i), opacity, p_.trust_radius};
    }
    if constexpr (kLean) {
      drawn_ = lanes.load(p_.drawn, 1, 0) + 1.f;
      gain_ = rarity_gain(drawn_, p_.run_steps);
      // The mean of a band's Y² is the base colour's in every direction, so that one's second moment serves
      // them all. Without momentum, the bands then have no state.
      Real m[kCoreFields], v[kCoreFields];
      core_moments().load(lanes, BaseColor{}, m, v);
      UNROLL
      for (int i = 0; i < 3; ++i) {
        const Real second = Adam::second_moment(v[kBaseColor + i], color_gradient(i, by_base_color[i]));
        inverse_roots_[i] = 1.f / adam_.root(second);
      }
    }
  }

  // `gradients` holds all the fields of the `sh` table.
  template <class Band>
  INLINE void step_band(const Values<Fine>& table, Band band, const Real* gradients) const {
    const MomentTable<Coarse, CoarseRatio> moments{{p_.sh_first, kShFields, p_.sh_first_scales, kShDegree},
                                                   p_.sh_second};
    constexpr int kEnd = Band::kFirst + Band::kCount;
    Real values[kEnd], m[kEnd], v[kEnd];
    table.load(lanes_, band, values);
    if constexpr (!kLean) moments.load(lanes_, band, m, v);
    UNROLL
    for (int i = Band::kFirst; i < kEnd; ++i) {
      const Real gradient = color_gradient(i % 3, gradients[i]);
      const Real direction = kLean ? clamp(gradient * inverse_roots_[i % 3], -kMostBandStep, kMostBandStep)
                                   : adam_.direction<false>(m[i], v[i], gradient, gradient);
      const Real step = p_.sh_rate * gain_ * direction;
      values[i] -= kTrustRegion ? colors_[i % 3].band_step(step) : step;
    }
    table.store(lanes_, band, values, seen_, dither_.value);
    if constexpr (!kLean) moments.store(lanes_, band, m, v, seen_, dither_);
  }

  INLINE void step_core(const Shape& shape, CoreGradient gradient) const {
    Real* const g = gradient.field;
    g[kOpacityLogit] += p_.opacity_penalty * shape.opacity * (1.f - shape.opacity);
    UNROLL
    for (int i = 0; i < 3; ++i) g[kLogScale + i] += p_.scale_penalty * shape.scales[i];
    UNROLL
    for (int i = 0; i < 3; ++i) g[kBaseColor + i] = color_gradient(i, g[kBaseColor + i]);

    const Values<float> table{core_, kCoreFields};
    const auto moments = core_moments();
    Real values[kCoreFields], m[kCoreFields], v[kCoreFields], steps[kCoreFields];
    for_each_core_attribute(
        [&](auto part) { table.load(lanes_, part, values), moments.load(lanes_, part, m, v); });
    UNROLL
    for (int i = 0; i < kCoreFields; ++i) {
      const Real magnitude = kMeanRule && i < kMean + 3 ? g[ViewSums::kFirst + i] : g[i];
      steps[i] = p_.core_rates[i] * gain_ * adam_.direction<kLean>(m[i], v[i], g[i], magnitude);
    }
    if constexpr (kOwnAxes) {
      const Vec3 step = along_own_axes(shape.ellipsoid(), g[ViewSums::kFirst], steps + kMean);
      steps[kMean] = step.x, steps[kMean + 1] = step.y, steps[kMean + 2] = step.z;
    }
    if constexpr (kTrustRegion) {
      UNROLL
      for (int i = 0; i < 3; ++i) steps[kBaseColor + i] = colors_[i].base_step(steps[kBaseColor + i]);
    }
    UNROLL
    for (int i = 0; i < kCoreFields; ++i) values[i] -= steps[i];
    for_each_core_attribute([&](auto part) {
      table.store(lanes_, part, values, seen_, 0.f);
      moments.store(lanes_, part, m, v, seen_, dither_);
    });
    lanes_.store(p_.steps, 1, 0, step_, seen_);
    if constexpr (kLean) lanes_.store(p_.drawn, 1, 0, drawn_, seen_);
  }

 private:
  const Optimizer& p_;
  const Lanes& lanes_;
  const Mask seen_;
  float* const core_;
  const Real step_;
  const Adam adam_;
  Dither dither_{};
  ColorRule colors_[3];
  Real drawn_, gain_ = 1.f, inverse_roots_[3];  // of the lean method

  INLINE MomentTable<Fine, FineRatio> core_moments() const {
    return {{p_.core_first, kCoreFields, p_.core_first_scales, kCoreAttributes}, p_.core_second};
  }

  INLINE Real color_gradient(int channel, Real gradient) const {
    return kTrustRegion ? gradient * colors_[channel].gradient_gain : gradient;
  }
};

}  // namespace splat
