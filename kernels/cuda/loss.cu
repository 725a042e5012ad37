// The loss, its gradient and the error map in one launch. A block owns 32 x 24 pixels and takes the channels
// in turn. It recomputes SSIM in a border of 5 pixels, so that no intermediate map ever reaches global
// memory. In each of the four blur passes a thread makes a run of outputs from one sliding window of loads.
// A channel in which image and photo match, as over an empty background, skips them all.
#include "cuda/blur.h"
#include "cuda/warp.h"

namespace splat {

constexpr int kThreads = 256, kWidth = 32, kHeight = 24;
constexpr int kMidWidth = kWidth + 2 * kRadius, kMidHeight = kHeight + 2 * kRadius;  // where SSIM is needed
constexpr int kInWidth = kMidWidth + 2 * kRadius, kInHeight = kMidHeight + 2 * kRadius;  // where pixels are

// Odd row lengths keep threads that walk along different rows on different banks.
template <int kMaps, int kRows, int kColumns>
using Planes = float[kMaps][kRows][kColumns | 1];

struct Shared {
  union {
    Planes<2, kInHeight, kInWidth> pixels;
    Planes<kSlopes, kMidHeight, kMidWidth> slopes;
  };
  union {
    Planes<kMeans, kMidHeight, kInWidth> half_means;
    Planes<kSlopes, kMidHeight, kWidth> half_slopes;
    float warp_sums[kThreads / kWarp][2];
  };
  u32 counted[kInHeight][2];  // a bit for each pixel that is inside the image and the mask
  u32 mismatches[3];          // whether a channel has any

  INLINE bool counts(int x, int y) const {
    const u32 column = x + 2 * kRadius;
    return counted[y + 2 * kRadius][column / kWarp] >> column % kWarp & 1;
  }
};
static_assert(sizeof(Shared) <= 48 * 1024);

// Calls `visit(line, first)` for runs of kRun that cover kLines x kLength. Neighbouring threads take
// neighbouring lines. The last run is moved back to fit, so `is_new(first, i)` tells whether an earlier run
// had its output i.
template <int kLines, int kLength, int kRun>
struct Runs {
  static constexpr int kPerLine = ceil_div(kLength, kRun);
  static_assert(kLines * kPerLine <= kThreads);

  template <class Visit>
  INLINE static void for_each(Visit visit) {
    const int run = threadIdx.x / kLines;
    if (run < kPerLine) visit(static_cast<int>(threadIdx.x % kLines), min(run * kRun, kLength - kRun));
    __syncthreads();
  }
  INLINE static bool is_new(int first, int i) {
    return first + i >= static_cast<int>(threadIdx.x / kLines) * kRun;
  }
};

// Coordinates count from the block's own first pixel.
struct Window {
  const Comparison& p;
  int left, top;

  template <class T>
  INLINE T& at(T* planes, int x, int y, int channel = 0) const {
    return planes[i64{channel * p.height + top + y} * p.width + left + x];
  }
  INLINE bool inside(int x, int y) const {
    return left + x >= 0 && left + x < p.width && top + y >= 0 && top + y < p.height;
  }
  // The nearest pixel inside. A branch around each load would make a thread wait for them one by one.
  template <class T>
  INLINE T load(const T* planes, int x, int y, int channel = 0) const {
    // Clamping rows within the channel's own range also stops the compiler from keeping every address in
    // registers across the channels.
    const int first = channel * p.height, row = min(max(first + top + y, first), first + p.height - 1);
    return (planes + min(max(left + x, 0), p.width - 1))[i64{row} * p.width];
  }
  INLINE float image(int x, int y, int channel) const { return load(p.image, x, y, channel); }
  INLINE float photo(int x, int y, int channel) const { return load(p.photo, x, y, channel) * (1.f / 255); }
};

// A thread's share of the pixels that the block reads: every fourth of one column. Two warps cover a row.
struct Inputs {
  static constexpr int kColumns = 2 * kWarp, kStride = kThreads / kColumns, kCount = kInHeight / kStride;
  static_assert(kInWidth <= kColumns && kInHeight % kStride == 0);
  int column = min(static_cast<int>(threadIdx.x % kColumns), kInWidth - 1), x = column - 2 * kRadius;
  bool surplus = threadIdx.x % kColumns >= kInWidth;

  INLINE int row(int i) const { return threadIdx.x / kColumns + i * kStride; }
  INLINE int y(int i) const { return row(i) - 2 * kRadius; }
};

INLINE void load_mask(const Window& window, Shared& shared) {
  const Inputs in;
  if (threadIdx.x < 3) shared.mismatches[threadIdx.x] = 0;
  bool wanted[Inputs::kCount];
  UNROLL
  for (int i = 0; i < in.kCount; ++i) wanted[i] = window.inside(in.x, in.y(i));
  if (window.p.mask) {
    UNROLL
    for (int i = 0; i < in.kCount; ++i) wanted[i] &= window.load(window.p.mask, in.x, in.y(i));
  }
  UNROLL
  for (int i = 0; i < in.kCount; ++i) {
    const u32 bits = ballot(wanted[i]);
    if (lane_id() == 0) shared.counted[in.row(i)][warp_id() % 2] = bits;
  }
  __syncthreads();
}

// Returns whether image and photo differ anywhere in them.
INLINE bool load_pixels(const Window& window, int channel, Shared& shared) {
  const Inputs in;
  float image[Inputs::kCount], photo[Inputs::kCount];
  UNROLL
  for (int i = 0; i < in.kCount; ++i) {
    image[i] = window.image(in.x, in.y(i), channel), photo[i] = window.photo(in.x, in.y(i), channel);
  }
  bool differs = false;
  if (!in.surplus) {
    UNROLL
    for (int i = 0; i < in.kCount; ++i) {
      const bool counts = shared.counts(in.x, in.y(i));
      shared.pixels[0][in.row(i)][in.column] = or_zero(counts, image[i]);
      shared.pixels[1][in.row(i)][in.column] = or_zero(counts, photo[i]);
      differs |= counts && !matches(image[i], photo[i]);
    }
  }
  if (ballot(differs) && lane_id() == 0) atomicOr(shared.mismatches + channel, 1u);
  __syncthreads();
  return shared.mismatches[channel];
}

using Across = Runs<kMidHeight, kMidWidth, 6>;
static_assert(kMidWidth % 6 == 0);

INLINE bool is_own(int x, int y) { return x >= 0 && x < kWidth && y >= 0 && y < kHeight; }

// Pixels to slopes. Returns this thread's share of the block's Σ SSIM. A thread has the same pixels in every
// channel, so it sums their contrast-structure terms in registers.
INLINE float compare(const Window& window, int channel, Shared& shared, float (&contrast_structure)[6]) {
  using Down = Runs<kInWidth, kMidHeight, 9>;
  Down::for_each([&](int column, int first) {
    blur<kMeans, 9>(
        [&](int i, float* values) {
          const float x = shared.pixels[0][first + i][column], y = shared.pixels[1][first + i][column];
          UNROLL
          for (int map = 0; map < kMeans; ++map) values[map] = product(map, x, y);
        },
        [&](int i, const float* means) {
          if (!Down::is_new(first, i)) return;
          UNROLL
          for (int map = 0; map < kMeans; ++map) shared.half_means[map][first + i][column] = means[map];
        });
  });

  float ssim = 0.f;
  Across::for_each([&](int row, int first) {
    blur<kMeans, 6>(
        [&](int i, float* values) {
          UNROLL
          for (int map = 0; map < kMeans; ++map) values[map] = shared.half_means[map][row][first + i];
        },
        [&](int i, const float* means) {
          const int x = first + i - kRadius, y = row - kRadius;
          const bool counts = shared.counts(x, y);
          const Similarity similarity(means);
          UNROLL
          for (int map = 0; map < kSlopes; ++map)
            shared.slopes[map][row][first + i] = or_zero(counts, similarity.slopes[map]);
          ssim += or_zero(counts && is_own(x, y), similarity.ssim);
          contrast_structure[i] += similarity.contrast_structure;
        });
  });
  return ssim;
}

INLINE void write_errors(const Window& window, const Shared& shared, const float (&contrast_structure)[6]) {
  Across::for_each([&](int row, int first) {
    UNROLL
    for (int i = 0; i < 6; ++i) {
      const int x = first + i - kRadius, y = row - kRadius;
      const float error = or_zero(shared.counts(x, y), error_of(contrast_structure[i]));
      if (is_own(x, y) && window.inside(x, y)) window.at(window.p.error_map, x, y) = error;
    }
  });
}

// Slopes to the gradient. Returns this thread's share of the block's Σ |x - y|.
INLINE float write_gradient(const Window& window, int channel, Shared& shared) {
  Runs<kMidHeight, kWidth, 8>::for_each([&](int row, int first) {
    blur<kSlopes, 8>(
        [&](int i, float* values) {
          UNROLL
          for (int map = 0; map < kSlopes; ++map) values[map] = shared.slopes[map][row][first + i];
        },
        [&](int i, const float* values) {
          UNROLL
          for (int map = 0; map < kSlopes; ++map) shared.half_slopes[map][row][first + i] = values[map];
        });
  });

  float l1 = 0.f;
  Runs<kWidth, kHeight, 3>::for_each([&](int x, int first) {
    float image[3], photo[3];  // they arrive during the blur
    UNROLL
    for (int i = 0; i < 3; ++i) {
      image[i] = window.image(x, first + i, channel), photo[i] = window.photo(x, first + i, channel);
    }
    blur<kSlopes, 3>(
        [&](int i, float* values) {
          UNROLL
          for (int map = 0; map < kSlopes; ++map) values[map] = shared.half_slopes[map][first + i][x];
        },
        [&](int i, const float* slopes) {
          const int y = first + i;
          const bool counts = shared.counts(x, y);
          l1 += or_zero(counts, abs(image[i] - photo[i]));
          const float gradient = or_zero(counts, loss_gradient(window.p, image[i], photo[i], slopes));
          if (window.inside(x, y)) window.at(window.p.gradient, x, y, channel) = gradient;
        });
  });
  return l1;
}

// For a channel without a mismatch. Returns this thread's share of the block's Σ SSIM.
INLINE float write_match(const Window& window, int channel, const Shared& shared) {
  float ssim = 0.f;
  UNROLL
  for (int i = 0; i < kHeight; i += kThreads / kWidth) {
    const int x = threadIdx.x % kWidth, y = threadIdx.x / kWidth + i;
    ssim += shared.counts(x, y);
    if (window.inside(x, y)) window.at(window.p.gradient, x, y, channel) = 0.f;
  }
  return ssim;
}

struct Loss {
  Comparison comparison;
};

// With two resident blocks, one computes while the other waits for pixels or at a barrier.
CUDA_KERNEL(loss, Loss, 256, 2) {
  __shared__ Shared shared;
  const int block = blockIdx.x, across = ceil_div(p.comparison.width, kWidth);
  const Window window{p.comparison, block % across * kWidth, block / across * kHeight};
  load_mask(window, shared);
  float l1 = 0.f, ssim = 0.f, contrast_structure[6] = {};
  // As a loop, it keeps every channel-invariant address in a register: 183 of them in place of 80.
  UNROLL
  for (int channel = 0; channel < 3; ++channel) {
    if (load_pixels(window, channel, shared)) {
      ssim += compare(window, channel, shared, contrast_structure);
      l1 += write_gradient(window, channel, shared);
    } else {
      ssim += write_match(window, channel, shared);
      UNROLL
      for (float& sum : contrast_structure) sum += 1.f;
    }
  }
  write_errors(window, shared, contrast_structure);

  l1 = warp_sum(l1), ssim = warp_sum(ssim);
  if (lane_id() == 0) shared.warp_sums[warp_id()][0] = l1, shared.warp_sums[warp_id()][1] = ssim;
  __syncthreads();
  if (threadIdx.x < 2) {
    float sum = 0.f;
    UNROLL
    for (int warp = 0; warp < kThreads / kWarp; ++warp) sum += shared.warp_sums[warp][threadIdx.x];
    p.comparison.sums[2 * block + threadIdx.x] = sum;
  }
}

}  // namespace splat
