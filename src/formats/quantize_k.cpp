// The formats with blocks of 256, which leave the choice of scales to the quantizer. This one
// minimises the squared error in two steps: each group's best real scale, from several starts
// refined by least squares; then, once the block's f16 unit is fixed, the best of the nearby
// whole multiples of it.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/scalar.hpp"
#include "formats/codec.hpp"

namespace cliffless::formats {
namespace {

constexpr int kBlock = 256;

/// Weights are taken as scale·(code - F::kZero) - min.
struct Line {
  float scale = 0;
  float min = 0;
};

/// The weights that share a scale.
template <class F>
class Group {
 public:
  explicit Group(const float* weights) : w_(weights) {}

  void write_codes(Line line, std::uint8_t* codes) const {
    const Values levels = nearest_levels(line);
    for (int i = 0; i < F::kGroup; ++i) codes[i] = static_cast<std::uint8_t>(levels[i] + F::kZero);
  }

  float error(Line line) const { return error(line, nearest_levels(line)); }

  Line best_line() const {
    const auto [low, high] = std::minmax_element(w_, w_ + F::kGroup);
    const float floor = std::min(*low, 0.0F);
    const float peak = -*low > *high ? *low : *high;
    Line best;
    float least = error(best);
    for (int step = -6; step <= 6; ++step) {
      const float stretch = static_cast<float>(step) / (F::kHasMin ? 5 : 2);
      const Values levels =
          nearest_levels(F::kHasMin ? Line{(*high - floor) / (kHighest + stretch), -floor}
                                    : Line{peak / (kLowest + stretch), 0});
      const Line line = fit(levels);
      if (const float e = error(line, levels); e < least) {
        least = e;
        best = line;
      }
    }
    return fit(nearest_levels(best));
  }

 private:
  using Values = std::array<float, F::kGroup>;
  static constexpr float kLowest = -F::kZero;
  static constexpr float kHighest = (1 << F::kBits) - 1 - F::kZero;

  /// In four lanes, so that the compiler may use vectors.
  template <class Term>
  static float sum(Term term) {
    std::array<float, 4> lanes{};
    for (int i = 0; i < F::kGroup; i += 4) {
      for (int lane = 0; lane < 4; ++lane) lanes[lane] += term(i + lane);
    }
    return lanes[0] + lanes[1] + lanes[2] + lanes[3];
  }

  Values nearest_levels(Line line) const {
    constexpr float kRounder = 0x1.8p23F;
    const float factor = std::abs(line.scale) < 0x1p-126F ? 0 : 1 / line.scale;
    Values levels;
    for (int i = 0; i < F::kGroup; ++i) {
      const float level = ((w_[i] + line.min) * factor + kRounder) - kRounder;
      levels[i] = std::min(kHighest, std::max(kLowest, level));
    }
    return levels;
  }

  float error(Line line, const Values& levels) const {
    return sum([&](int i) {
      const float miss = line.scale * levels[i] - line.min - w_[i];
      return miss * miss;
    });
  }

  /// Least squares for fixed codes. A min cannot be negative.
  Line fit(const Values& q) const {
    const float qq = sum([&](int i) { return q[i] * q[i]; });
    const float qw = sum([&](int i) { return q[i] * w_[i]; });
    if constexpr (F::kHasMin) {
      const float q_sum = sum([&](int i) { return q[i]; });
      const float w_sum = sum([&](int i) { return w_[i]; });
      const float spread = F::kGroup * qq - q_sum * q_sum;
      const float scale = spread > 0 ? (F::kGroup * qw - q_sum * w_sum) / spread : 0;
      if (const float min = (scale * q_sum - w_sum) / F::kGroup; min >= 0) return {scale, min};
    }
    return {qq > 0 ? qw / qq : 0, 0};
  }

  const float* w_;
};

/// A block before its bits are arranged.
template <class F>
struct Choice {
  static constexpr int kGroups = kBlock / F::kGroup;
  static constexpr int kLeastMultiple = F::kHasMin ? 0 : -128;
  static constexpr int kMostMultiple = F::kHasMin ? 63 : 127;

  Float16 scale_unit;
  Float16 min_unit;
  std::array<int, kGroups> scales{};
  std::array<int, kGroups> mins{};
  std::array<std::uint8_t, kBlock> codes{};

  explicit Choice(const float* w) {
    std::array<Line, kGroups> lines;
    Line peak;
    for (Index g = 0; g < kGroups; ++g) {
      lines[g] = Group<F>(w + g * F::kGroup).best_line();
      if (std::abs(lines[g].scale) > std::abs(peak.scale)) peak.scale = lines[g].scale;
      peak.min = std::max(peak.min, lines[g].min);
    }
    scale_unit = round_to_f16(peak.scale / (F::kHasMin ? kMostMultiple : kLeastMultiple));
    min_unit = round_to_f16(peak.min / kMostMultiple);
    for (Index g = 0; g < kGroups; ++g) choose_multiples(Group<F>(w + g * F::kGroup), g, lines[g]);
  }

 private:
  static int multiple(float value, Float16 unit, int shift) {
    const float nearest = widen(unit) == 0 ? 0 : std::round(value / widen(unit));
    return static_cast<int>(std::min<float>(
        kMostMultiple, std::max<float>(kLeastMultiple, nearest + static_cast<float>(shift))));
  }

  Line line_of(int scale, int min) const {
    return {widen(scale_unit) * static_cast<float>(scale),
            widen(min_unit) * static_cast<float>(min)};
  }

  void choose_multiples(const Group<F>& group, Index g, Line wanted) {
    constexpr int kMinShift = F::kHasMin ? 1 : 0;
    float least = std::numeric_limits<float>::infinity();
    for (int scale_shift = -1; scale_shift <= 1; ++scale_shift) {
      for (int min_shift = -kMinShift; min_shift <= kMinShift; ++min_shift) {
        const int scale = multiple(wanted.scale, scale_unit, scale_shift);
        const int min = multiple(wanted.min, min_unit, min_shift);
        if (const float e = group.error(line_of(scale, min)); e < least) {
          least = e;
          scales[g] = scale;
          mins[g] = min;
        }
      }
    }
    group.write_codes(line_of(scales[g], mins[g]), &codes[g * F::kGroup]);
  }
};

template <class F>
void quantize_with_mins(const float* w, Index count, std::byte* block) {
  for (; count > 0; count -= kBlock, w += kBlock, block += size_of(F::kType)) {
    const Choice<F> choice(w);
    std::array<std::uint8_t, 4 * std::size_t{F::kLayout.words}> bytes{};
    for (int g = 0; g < 4; ++g) {
      bytes[g] = choice.scales[g] | choice.scales[g + 4] >> 4 << 6;
      bytes[g + 4] = choice.mins[g] | choice.mins[g + 4] >> 4 << 6;
      bytes[g + 8] = (choice.scales[g + 4] & 15) | (choice.mins[g + 4] & 15) << 4;
    }
    for (int i = 0; i < kBlock; ++i) {
      bytes[bytes.size() - 128 + (i / 64 * 32 + i % 32)] |= (choice.codes[i] & 15)
                                                            << i / 32 % 2 * 4;
      if (F::kBits == 5) bytes[12 + i % 32] |= choice.codes[i] >> 4 << i / 32;
    }
    write_as(block, choice.scale_unit);
    write_as(block + 2, choice.min_unit);
    write_as(block + 4, bytes);
  }
}

}  // namespace

void quantize_q4_k(const float* weights, Index count, std::byte* blocks) {
  quantize_with_mins<Q4_K>(weights, count, blocks);
}

void quantize_q5_k(const float* weights, Index count, std::byte* blocks) {
  quantize_with_mins<Q5_K>(weights, count, blocks);
}

void quantize_q6_k(const float* weights, Index count, std::byte* blocks) {
  for (; count > 0; count -= kBlock, weights += kBlock, blocks += size_of(DType::q6_k)) {
    const Choice<Q6_K> choice(weights);
    std::array<std::uint8_t, 208> bytes{};
    for (int i = 0; i < kBlock; ++i) {
      bytes[i / 128 * 64 + i % 64] |= (choice.codes[i] & 15) << i / 64 % 2 * 4;
      bytes[128 + i / 128 * 32 + i % 32] |= choice.codes[i] >> 4 << i / 32 % 4 * 2;
    }
    std::copy(choice.scales.begin(), choice.scales.end(), bytes.begin() + 192);
    write_as(blocks, bytes);
    write_as(blocks + bytes.size(), choice.scale_unit);
  }
}

}  // namespace cliffless::formats
