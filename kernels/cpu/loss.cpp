// The loss, its gradient and the error map on the CPU. One task owns a block of pixels and takes the channels
// in turn. It recomputes SSIM in a border of 5 pixels, so that its intermediate maps stay in its own cache.
// Where image and photo match, as over an empty background, it skips the blurs.
#include "cpu/blur.h"
#include "cpu/mismatch.h"
#include "cpu/parallel.h"

namespace splat {

constexpr int kMaxWidth = 144, kMaxHeight = 64;  // of a block
constexpr int kStride = kMaxWidth + 4 * kRadius + 2 * 16 - 4, kRows = kMaxHeight + 4 * kRadius + kRun;
static_assert(kStride % 16 == 0);

// Vectors run past the end of a line. What they compute there is never written out.
struct Scratch {
  float x[kRows][kStride], y[kRows][kStride];  // from 10 pixels above and left of the block
  float counts[kRows][kStride];                // 1 or 0
  float slopes[kRows][kSlopes][kStride];       // from 5 pixels above and left
  float contrast_structure[kRows][kStride];    // as `slopes`; summed over the channels
};

struct Loss {
  Comparison comparison;
  float* scratch;  // [threads, 131072]
  int threads;
  int blocks_across;
};
static_assert(sizeof(Scratch) <= 131072 * sizeof(float));

class Block {
 public:
  INLINE Block(const Loss& loss, int index, Scratch& scratch) : p_(loss.comparison), s_(scratch) {
    const Range columns(p_.width, index % loss.blocks_across, loss.blocks_across);
    const Range rows(p_.height, index / loss.blocks_across, p_.blocks / loss.blocks_across);
    const Rectangle block{int(columns.begin), int(rows.begin), int(columns.end), int(rows.end)};
    const Rectangle part = unsettled_part(p_, block);
    clear_around(part, block);
    left_ = part.left, width_ = part.right - part.left;
    top_ = part.top, height_ = part.bottom - part.top;
    for (int channel = 0; channel < 3 && !part.is_empty(); ++channel) {
      load_pixels(channel);
      compare(channel);
      write_gradient(channel);
    }
    p_.sums[2 * index] = sum_lanes(l1_);
    p_.sums[2 * index + 1] = sum_lanes(ssim_) + 3 * (counted_in(block) - counted_in(part));
  }

 private:
  const Comparison p_;
  Scratch& s_;
  int left_, top_, width_, height_;
  Real l1_ = 0.f, ssim_ = 0.f;

  INLINE int counted_in(Rectangle area) const {
    if (!p_.mask) return (area.right - area.left) * (area.bottom - area.top);
    int count = 0;
    for (i64 y = area.top; y < area.bottom; ++y) {
      for (int x = area.left; x < area.right; ++x)
        count += reinterpret_cast<const u8*>(p_.mask)[y * p_.width + x];
    }
    return count;
  }

  INLINE void clear_around(Rectangle part, Rectangle block) const {
    const i64 size = i64{p_.width} * p_.height;
    const bool spans_width = part.left == block.left && part.right == block.right;
    float* const planes[] = {p_.gradient, p_.gradient + size, p_.gradient + 2 * size, p_.error_map};
    for (float* plane : planes) {
      for (i64 y = block.top; y < block.bottom; ++y) {
        if (spans_width && y >= part.top && y < part.bottom) continue;
        __builtin_memset(plane + y * p_.width + block.left, 0, (block.right - block.left) * sizeof(float));
      }
    }
  }

  INLINE i64 index_of(int x, int y, int channel = 0) const {
    return (i64{channel} * p_.height + top_ + y) * p_.width + left_ + x;
  }

  INLINE void load_pixels(int channel) {
    constexpr int kBorder = 2 * kRadius;
    const int begin = max(-kBorder, -left_), count = min(width_ + kBorder, p_.width - left_) - begin;
    for (int row = 0; row < height_ + 2 * kBorder + kRun; ++row) {
      if (channel == 0) {  // every channel fills the same part of a line
        __builtin_memset(s_.x[row], 0, sizeof s_.x[row]);
        __builtin_memset(s_.y[row], 0, sizeof s_.y[row]);
        __builtin_memset(s_.counts[row], 0, sizeof s_.counts[row]);
      }
      const int y = row - kBorder;
      if (top_ + y < 0 || top_ + y >= p_.height) continue;

      float* __restrict__ counts = s_.counts[row] + kBorder + begin;
      if (channel == 0 && !p_.mask)
        for (int i = 0; i < count; ++i) counts[i] = 1.f;
      if (channel == 0 && p_.mask)
        for (int i = 0; i < count; ++i) counts[i] = p_.mask[index_of(begin, y) + i];
      const float* __restrict__ image = p_.image + index_of(begin, y, channel);
      const u8* __restrict__ photo = p_.photo + index_of(begin, y, channel);
      float *const to_x = s_.x[row] + kBorder + begin, *const to_y = s_.y[row] + kBorder + begin;
      if (count < kLanes) {
        for (int i = 0; i < count; ++i)
          to_x[i] = counts[i] * image[i], to_y[i] = counts[i] * (photo[i] * (1.f / 255));
        continue;
      }
      for (int next = 0; next < count; next += kLanes) {
        const int i = min(next, count - kLanes);  // the last vector overlaps the one before
        prefetch<Cache::kSecond>(image, 4 * p_.width + i), prefetch<Cache::kSecond>(photo, 4 * p_.width + i);
        const Real counted = load(counts + i);
        store(to_x + i, counted * load(image + i));
        store(to_y + i, counted * (to_real(widen(photo + i)) * (1.f / 255)));
      }
    }
  }

  INLINE void compare(int channel) {
    const int rows = height_ + 2 * kRadius, columns = width_ + 2 * kRadius;
    blur_2d<kMeans, kStride>(
        rows, columns,
        [&](int map, int row, int column) {
          return product(map, load(s_.x[row] + column), load(s_.y[row] + column));
        },
        [&](int row, int column, const Real* means) {
          const Similarity similarity(means);
          const Real counts = load(s_.counts[row + kRadius] + column + kRadius);
          UNROLL
          for (int map = 0; map < kSlopes; ++map)
            store(s_.slopes[row][map] + column, counts * similarity.slopes[map]);
          float* sum = s_.contrast_structure[row] + column;
          store(sum, (channel ? load(sum) : Real(0.f)) + similarity.contrast_structure);
          const Int x = lane_numbers() + (column - kRadius);
          if (row >= kRadius && row < height_ + kRadius)
            ssim_ += or_zero(x >= 0 && x < width_, counts * similarity.ssim);
        });
  }

  INLINE void write_gradient(int channel) {
    blur_2d<kSlopes, kStride>(
        height_, width_, [&](int map, int row, int column) { return load(s_.slopes[row][map] + column); },
        [&](int row, int column, const Real* slopes) {
          const auto own = [&](const auto& plane) {
            return load(plane[row + 2 * kRadius] + column + 2 * kRadius);
          };
          const Real x = own(s_.x), y = own(s_.y), counts = own(s_.counts);
          prefetch(p_.gradient, index_of(column, row + 2, channel));
          l1_ += or_zero(lane_numbers() < width_ - column, abs(x - y));
          store_line(p_.gradient + index_of(column, row, channel), width_ - column,
                     counts * loss_gradient(p_, x, y, slopes));
          if (channel < 2) return;
          const Real sum = load(s_.contrast_structure[row + kRadius] + column + kRadius);
          store_line(p_.error_map + index_of(column, row), width_ - column, counts * error_of(sum));
        });
  }

  INLINE static void store_line(float* to, int count, Real value) {
    if (count >= kLanes) return store(to, value);
    for (int lane = 0; lane < count; ++lane) to[lane] = value.v[lane];
  }
};

CPU_KERNEL(loss, Loss) {
  parallel_for(pool, p.comparison.blocks, [&](i64 block, int worker) {
    Block(p, block, *reinterpret_cast<Scratch*>(p.scratch + i64{worker} * 131072));
  });
}

}  // namespace splat
