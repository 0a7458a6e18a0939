// The formats with blocks of 256, which leave the choice of scales to the quantizer. This one
// minimises the squared error in two steps: each group's best real scale; then, once the block's
// f16 unit is fixed, the best of the nearby whole multiples of it.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/scalar.hpp"
#include "formats/codec.hpp"
#include "formats/search.hpp"

namespace cliffless::formats {
namespace {

constexpr int kBlock = 256;

/// A block before its bits are arranged. Its multiples have kScaleBits, and a sign unless it has
/// mins.
template <class F, int kScaleBits>
struct Choice {
  static constexpr int kGroups = kBlock / F::kGroup;
  static constexpr int kLeastMultiple = F::kHasMin ? 0 : -(1 << (kScaleBits - 1));
  static constexpr int kMostMultiple = kLeastMultiple + (1 << kScaleBits) - 1;

  Float16 scale_unit;
  Float16 min_unit;
  std::array<int, kGroups> scales{};
  std::array<int, kGroups> mins{};
  std::array<std::uint8_t, kBlock> codes{};

  Choice(const float* w, const float* importance, Index first) {
    const auto group = [&](Index g) { return Group<F>(w, importance, first + g * F::kGroup); };
    std::array<Line, kGroups> lines;
    Line peak;
    for (Index g = 0; g < kGroups; ++g) {
      lines[g] = group(g).best_line();
      if (std::abs(lines[g].scale) > std::abs(peak.scale)) peak.scale = lines[g].scale;
      peak.min = std::max(peak.min, lines[g].min);
    }
    scale_unit = round_to_f16(peak.scale / (F::kHasMin ? kMostMultiple : kLeastMultiple));
    min_unit = round_to_f16(peak.min / kMostMultiple);
    // Where one weight outweighs all others, a distant line may happen to pass through it.
    const int reach = importance != nullptr ? 4 : 1;
    for (Index g = 0; g < kGroups; ++g) choose_multiples(group(g), g, lines[g], reach);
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

  void choose_multiples(const Group<F>& group, Index g, Line wanted, int reach) {
    const int min_reach = F::kHasMin ? reach : 0;
    float least = std::numeric_limits<float>::infinity();
    for (int scale_shift = -reach; scale_shift <= reach; ++scale_shift) {
      for (int min_shift = -min_reach; min_shift <= min_reach; ++min_shift) {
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

/// arrange(choice, bytes) sets the bits of a block's words.
template <class F, int kScaleBits, class Arrange>
void quantize_blocks(const float* w, const float* importance, Index count, std::byte* block,
                     Arrange arrange) {
  for (Index first = 0; first < count; first += kBlock, block += size_of(F::kType)) {
    const Choice<F, kScaleBits> choice(w, importance, first);
    std::array<std::uint8_t, size_of(F::kType)> bytes{};
    arrange(choice, &bytes[F::kLayout.words_at]);
    write_as(&bytes[F::kLayout.heads_at], choice.scale_unit);
    if constexpr (F::kHasMin) write_as(&bytes[F::kLayout.heads_at + 2], choice.min_unit);
    write_as(block, bytes);
  }
}

template <class F>
void arrange_with_mins(const Choice<F, 6>& choice, std::uint8_t* bytes) {
  for (int g = 0; g < 4; ++g) {
    bytes[g] = choice.scales[g] | choice.scales[g + 4] >> 4 << 6;
    bytes[g + 4] = choice.mins[g] | choice.mins[g + 4] >> 4 << 6;
    bytes[g + 8] = (choice.scales[g + 4] & 15) | (choice.mins[g + 4] & 15) << 4;
  }
  for (int i = 0; i < kBlock; ++i) {
    bytes[4 * F::kLayout.words - 128 + i / 64 * 32 + i % 32] |= (choice.codes[i] & 15)
                                                                << i / 32 % 2 * 4;
    if (F::kBits == 5) bytes[12 + i % 32] |= choice.codes[i] >> 4 << i / 32;
  }
}

/// Two bits of each code, from bit `from`, in 64 bytes.
void arrange_pairs(const std::array<std::uint8_t, kBlock>& codes, int from, std::uint8_t* bytes) {
  for (int i = 0; i < kBlock; ++i)
    bytes[i / 128 * 32 + i % 32] |= (codes[i] >> from & 3) << i / 32 % 4 * 2;
}

}  // namespace

void quantize_q2_k(const float* w, const float* importance, Index count, std::byte* blocks) {
  quantize_blocks<Q2_K, 4>(w, importance, count, blocks,
                           [](const auto& choice, std::uint8_t* bytes) {
                             for (int s = 0; s < 16; ++s)
                               bytes[s] = choice.scales[s] | choice.mins[s] << 4;
                             arrange_pairs(choice.codes, 0, bytes + 16);
                           });
}

void quantize_q3_k(const float* w, const float* importance, Index count, std::byte* blocks) {
  quantize_blocks<Q3_K, 6>(w, importance, count, blocks,
                           [](const auto& choice, std::uint8_t* bytes) {
                             for (int i = 0; i < kBlock; ++i)
                               bytes[i % 32] |= choice.codes[i] >> 2 << i / 32;
                             arrange_pairs(choice.codes, 0, bytes + 32);
                             for (int s = 0; s < 16; ++s) {
                               const int code = choice.scales[s] + 32;
                               bytes[96 + s % 8] |= (code & 15) << s / 8 * 4;
                               bytes[104 + s % 4] |= code >> 4 << s / 4 * 2;
                             }
                           });
}

void quantize_q4_k(const float* w, const float* importance, Index count, std::byte* blocks) {
  quantize_blocks<Q4_K, 6>(w, importance, count, blocks, arrange_with_mins<Q4_K>);
}

void quantize_q5_k(const float* w, const float* importance, Index count, std::byte* blocks) {
  quantize_blocks<Q5_K, 6>(w, importance, count, blocks, arrange_with_mins<Q5_K>);
}

void quantize_q6_k(const float* w, const float* importance, Index count, std::byte* blocks) {
  quantize_blocks<Q6_K, 8>(
      w, importance, count, blocks, [](const auto& choice, std::uint8_t* bytes) {
        for (int i = 0; i < kBlock; ++i)
          bytes[i / 128 * 64 + i % 64] |= (choice.codes[i] & 15) << i / 64 % 2 * 4;
        arrange_pairs(choice.codes, 4, bytes + 128);
        std::copy(choice.scales.begin(), choice.scales.end(), bytes + 192);
      });
}

void quantize_iq4_xs(const float* w, const float* importance, Index count, std::byte* blocks) {
  quantize_blocks<IQ4_XS, 6>(
      w, importance, count, blocks, [](const auto& choice, std::uint8_t* bytes) {
        for (int g = 0; g < 8; ++g) {
          const int code = choice.scales[g] + 32;
          bytes[g / 2] |= (code & 15) << g % 2 * 4;
          // The second head, which ends where the words begin.
          bytes[g / 4 - 2] |= code >> 4 << g % 4 * 2;
        }
        for (int i = 0; i < kBlock; ++i)
          bytes[4 + i / 32 * 16 + i % 16] |= choice.codes[i] << i / 16 % 2 * 4;
      });
}

}  // namespace cliffless::formats
