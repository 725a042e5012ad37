// The loss, its gradient and the error map in one launch. A block owns 32 x 24 pixels and takes the channels
// in turn. It recomputes SSIM in a border of 5 pixels, so that no intermediate map ever reaches global
// memory. In each of the four blur passes a thread makes a run of outputs from one sliding window of loads.
#include "cuda/warp.h"
#include "math/ssim.h"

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

struct Window {
  const Comparison& p;
  int left, top;  // of the block's own pixels

  INLINE i64 index(int x, int y, int channel = 0) const {
    return (i64{channel} * p.height + top + y) * p.width + left + x;
  }
  INLINE bool inside(int x, int y) const {
    return left + x >= 0 && left + x < p.width && top + y >= 0 && top + y < p.height;
  }
  INLINE bool counts(int x, int y) const { return inside(x, y) && (!p.mask || p.mask[index(x, y)]); }
  INLINE float image(int x, int y, int channel) const { return p.image[index(x, y, channel)]; }
  INLINE float photo(int x, int y, int channel) const { return p.photo[index(x, y, channel)] * (1.f / 255); }
};

INLINE void load_pixels(const Window& window, int channel, Shared& shared) {
  UNROLL for (int first = 0; first < kInWidth * kInHeight; first += kThreads) {
    const int i = first + threadIdx.x, column = i % kInWidth, row = i / kInWidth;
    const int x = column - 2 * kRadius, y = row - 2 * kRadius;
    if (row >= kInHeight) break;
    const bool counts = window.counts(x, y);
    shared.pixels[0][row][column] = counts ? window.image(x, y, channel) : 0.f;
    shared.pixels[1][row][column] = counts ? window.photo(x, y, channel) : 0.f;
  }
  __syncthreads();
}

// Pixels to slopes. Returns this thread's share of the block's Σ SSIM. A thread has the same pixels in every
// channel, so it sums their contrast-structure terms in registers, and writes their errors after the last.
INLINE float compare(const Window& window, int channel, Shared& shared, float (&contrast_structure)[6]) {
  using Down = Runs<kInWidth, kMidHeight, 9>;
  Down::for_each([&](int column, int first) {
    blur<kMeans, 9>(
        [&](int i, float* values) {
          set_products(shared.pixels[0][first + i][column], shared.pixels[1][first + i][column], values);
        },
        [&](int i, const float* means) {
          if (!Down::is_new(first, i)) return;
          UNROLL for (int map = 0; map < kMeans; ++map) shared.half_means[map][first + i][column] =
              means[map];
        });
  });

  float ssim = 0.f;
  Runs<kMidHeight, kMidWidth, 6>::for_each([&](int row, int first) {
    static_assert(kMidWidth % 6 == 0);
    blur<kMeans, 6>(
        [&](int i, float* values) {
          UNROLL for (int map = 0; map < kMeans; ++map) values[map] = shared.half_means[map][row][first + i];
        },
        [&](int i, const float* means) {
          const int x = first + i - kRadius, y = row - kRadius;
          const bool counts = window.counts(x, y);
          const Similarity similarity(means);
          UNROLL for (int map = 0; map < kSlopes; ++map) shared.slopes[map][row][first + i] =
              or_zero(counts, similarity.slopes[map]);
          if (x < 0 || x >= kWidth || y < 0 || y >= kHeight) return;
          ssim += or_zero(counts, similarity.ssim);
          contrast_structure[i] += similarity.contrast_structure;
          if (channel == 2 && window.inside(x, y))
            window.p.error_map[window.index(x, y)] = or_zero(counts, error_of(contrast_structure[i]));
        });
  });
  return ssim;
}

// Slopes to the gradient. Returns this thread's share of the block's Σ |x - y|.
INLINE float write_gradient(const Window& window, int channel, Shared& shared) {
  Runs<kMidHeight, kWidth, 8>::for_each([&](int row, int first) {
    blur<kSlopes, 8>(
        [&](int i, float* values) {
          UNROLL for (int map = 0; map < kSlopes; ++map) values[map] = shared.slopes[map][row][first + i];
        },
        [&](int i, const float* values) {
          UNROLL for (int map = 0; map < kSlopes; ++map) shared.half_slopes[map][row][first + i] =
              values[map];
        });
  });

  float l1 = 0.f;
  Runs<kWidth, kHeight, 3>::for_each([&](int x, int first) {
    blur<kSlopes, 3>(
        [&](int i, float* values) {
          UNROLL for (int map = 0; map < kSlopes; ++map) values[map] = shared.half_slopes[map][first + i][x];
        },
        [&](int i, const float* slopes) {
          const int y = first + i;
          if (!window.inside(x, y)) return;
          const bool counts = window.counts(x, y);
          const float image = window.image(x, y, channel), photo = window.photo(x, y, channel);
          l1 += or_zero(counts, abs(image - photo));
          window.p.gradient[window.index(x, y, channel)] =
              or_zero(counts, loss_gradient(window.p, image, photo, slopes));
        });
  });
  return l1;
}

struct Loss {
  Comparison comparison;
};

CUDA_KERNEL(loss, Loss, 256) {
  __shared__ Shared shared;
  const int block = blockIdx.x, across = ceil_div(p.comparison.width, kWidth);
  const Window window{p.comparison, block % across * kWidth, block / across * kHeight};
  float l1 = 0.f, ssim = 0.f, contrast_structure[6] = {};
  // As a loop, it keeps every channel-invariant address in a register: 183 of them in place of 80.
  UNROLL for (int channel = 0; channel < 3; ++channel) {
    load_pixels(window, channel, shared);
    ssim += compare(window, channel, shared, contrast_structure);
    l1 += write_gradient(window, channel, shared);
  }

  l1 = warp_sum(l1), ssim = warp_sum(ssim);
  if (lane_id() == 0) shared.warp_sums[warp_id()][0] = l1, shared.warp_sums[warp_id()][1] = ssim;
  __syncthreads();
  if (threadIdx.x < 2) {
    float sum = 0.f;
    UNROLL for (int warp = 0; warp < kThreads / kWarp; ++warp) sum += shared.warp_sums[warp][threadIdx.x];
    p.comparison.sums[2 * block + threadIdx.x] = sum;
  }
}

}  // namespace splat
