// Finds the scale of a group of weights with the least squared error: from several starts, each
// refined by least squares.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "core/arithmetic.hpp"
#include "formats/blocks.hpp"

namespace cliffless::formats {

/// Weights are taken as scale·level - min. A level is code - F::kZero, or one of F::kValues.
struct Line {
  float scale = 0;
  float min = 0;
};

/// The sum of term(i), in four lanes so that the compiler may use vectors.
template <int kCount, class Term>
float sum_of(Term term) {
  std::array<float, 4> lanes{};
  for (int i = 0; i < kCount; i += 4) {
    for (int lane = 0; lane < 4; ++lane) lanes[lane] += term(i + lane);
  }
  return lanes[0] + lanes[1] + lanes[2] + lanes[3];
}

/// The weights that share a scale.
template <class F>
class Group {
 public:
  /// Those from `first` on.
  Group(const float* weights, const float* importance, Index first)
      : w_(weights + first), is_weighted_(importance != nullptr) {
    for (int i = 0; i < F::kGroup; ++i) importance_[i] = is_weighted_ ? importance[first + i] : 1;
  }

  void write_codes(Line line, std::uint8_t* codes) const {
    const Values levels = nearest_levels(line);
    for (int i = 0; i < F::kGroup; ++i) {
      if constexpr (kHasTable) {
        codes[i] = std::ranges::find(F::kValues, static_cast<std::int8_t>(levels[i])) - F::kValues;
      } else {
        codes[i] = static_cast<std::uint8_t>(static_cast<int>(levels[i]) + F::kZero);
      }
    }
  }

  float error(Line line) const { return error(line, nearest_levels(line)); }

  Line best_line() const {
    const auto [low, high] = std::minmax_element(w_, w_ + F::kGroup);
    const float floor = kMinHasSign ? *low : std::min(*low, 0.0F);
    const float peak = -*low > *high ? *low : *high;
    Line best;
    float least = error(best);
    const auto refine = [&](Line start) {
      const Values levels = nearest_levels(start);
      const Line line = fit(levels);
      if (const float e = error(line, levels); e < least) {
        least = e;
        best = line;
      }
    };
    // Uneven importance makes for more local minima.
    const int steps = is_weighted_ ? 12 : 6;
    for (int step = -steps; step <= steps; ++step) {
      const float stretch = kReach * static_cast<float>(step) / static_cast<float>(steps);
      if constexpr (F::kHasMin) {
        const float scale = (*high - floor) / (kHighest + stretch);
        refine({scale, -floor});
        if (is_weighted_) refine({scale, scale * kHighest - *high});
      } else {
        refine({peak / (kLowest + stretch), 0});
        if (kHasTable || is_weighted_) refine({peak / (kHighest + stretch), 0});
      }
    }
    refine(best);
    return best;
  }

 private:
  using Values = std::array<float, F::kGroup>;
  static constexpr bool kHasTable = requires { F::kValues; };
  static constexpr bool kMinHasSign = block_size(F::kType) == F::kGroup;
  static constexpr float kLowest = kHasTable ? IQ4_NL::kValues[0] : -F::kZero;
  static constexpr float kHighest = kHasTable ? IQ4_NL::kValues[15] : kLowest + (1 << F::kBits) - 1;
  /// How many levels the starts put the extreme weight from the last one.
  static constexpr float kReach = kHasTable ? 15 : F::kHasMin || F::kBits < 5 ? 1.2F : 3;

  template <class Term>
  float sum(Term term) const {
    return sum_of<F::kGroup>([&](int i) { return importance_[i] * term(i); });
  }

  Values nearest_levels(Line line) const {
    constexpr float kRounder = 0x1.8p23F;
    const float factor = std::abs(line.scale) < 0x1p-126F ? 0 : 1 / line.scale;
    Values levels;
    for (int i = 0; i < F::kGroup; ++i) {
      const float x = (w_[i] + line.min) * factor;
      if constexpr (kHasTable) {
        auto level = static_cast<int>(kLowest);
        CLIFFLESS_UNROLL
        for (int j = 1; j < 16; ++j) {
          const float between = static_cast<float>(F::kValues[j - 1] + F::kValues[j]) / 2;
          level += (F::kValues[j] - F::kValues[j - 1]) & -static_cast<int>(x > between);
        }
        levels[i] = static_cast<float>(level);
      } else {
        levels[i] = std::min(kHighest, std::max(kLowest, (x + kRounder) - kRounder));
      }
    }
    return levels;
  }

  float error(Line line, const Values& levels) const {
    return sum([&](int i) {
      const float miss = line.scale * levels[i] - line.min - w_[i];
      return miss * miss;
    });
  }

  /// Least squares for fixed levels.
  Line fit(const Values& q) const {
    const float qq = sum([&](int i) { return q[i] * q[i]; });
    const float qw = sum([&](int i) { return q[i] * w_[i]; });
    if constexpr (F::kHasMin) {
      const float total = sum([](int /*i*/) { return 1.0F; });
      const float q_sum = sum([&](int i) { return q[i]; });
      const float w_sum = sum([&](int i) { return w_[i]; });
      const float spread = total * qq - q_sum * q_sum;
      const float scale = spread > 0 ? (total * qw - q_sum * w_sum) / spread : 0;
      if (const float min = (scale * q_sum - w_sum) / total; kMinHasSign || min >= 0)
        return {scale, min};
    }
    return {qq > 0 ? qw / qq : 0, 0};
  }

  const float* w_;
  bool is_weighted_;
  Values importance_;
};

}  // namespace cliffless::formats
