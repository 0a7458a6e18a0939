// Relaxed products with decoded weights: activations are rounded to 8 bits, and each group is an
// integer dot product, scaled into an f32 sum.
#pragma once

#include "cpu/kernels/decode.hpp"

namespace cliffless::cpu {

/// Scales and sums stay f32, since activations may lie far outside the range of f16.
template <class L>
void round_chunk(const float* __restrict row, Index depth, RoundedChunk* __restrict to) {
  for (Index block = 0; block < depth / 32; ++block, row += 32) {
    // As integers, magnitudes have their usual order, with NaN above all.
    std::int32_t largest = 0;
    for (int i = 0; i < 32; ++i) {
      const auto magnitude = __builtin_bit_cast(std::int32_t, row[i]) & 0x7FFFFFFF;
      largest = magnitude > largest ? magnitude : largest;
    }
    const float peak = float_of(largest);
    const float factor = peak > 0x1p-120F ? 127 / peak : 0;
    std::int32_t codes[32];
    for (int i = 0; i < 32; ++i) {
      // Adding this leaves the nearest integer in the low bits.
      constexpr float kRounder = 0x1.8p23F;
      codes[i] = static_cast<std::int32_t>(
                     __builtin_bit_cast(std::uint32_t, row[i] * factor + kRounder) << 24) >>
                 24;
    }
    for (int i = 0; i < 32; ++i) to->codes[block * 32 + i] = static_cast<std::int8_t>(codes[i]);
    std::int32_t low = 0;
    std::int32_t high = 0;
    for (int i = 0; i < 16; ++i) low += codes[i];
    for (int i = 16; i < 32; ++i) high += codes[i];
    const float scale = to->scales[block] = largest < 0x7F800000 ? peak / 127 : __builtin_nanf("");
    to->sums16[2 * block] = scale * static_cast<float>(low);
    to->sums16[2 * block + 1] = scale * static_cast<float>(high);
    to->sums32[block] = scale * static_cast<float>(low + high);
  }
}

template <class L, int kGroup, int kBits>
class QuantRounded {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  using Vectors = Lanes<V::kLanes>;
  static constexpr Index kWidth = Index{kQuantPanels} * V::kLanes;

  static constexpr int kParts = 32 / kGroup;

  template <int kRows, int kPanels, class Panel>
  [[gnu::noinline]] static void tile(const RoundedChunk* a, const Panel* panels, Index depth,
                                     float* sums) {
    Tile<V, kRows, kPanels> tile;
    tile.each([&](Reg& sum, Index i, Index j)
                  CLIFFLESS_LAMBDA { sum = V::load(sums + i * kWidth + j * V::kLanes); });
    for (Index g = 0; g < depth / 32; ++g) {
      CLIFFLESS_UNROLL
      for (int j = 0; j < kPanels; ++j) panels[j].prefetch(g);
      CLIFFLESS_UNROLL
      for (int part = 0; part < kParts; ++part) add_group(tile, a, panels, g, part);
    }
    tile.each([&](Reg& sum, Index i, Index j)
                  CLIFFLESS_LAMBDA { V::store(sums + i * kWidth + j * V::kLanes, sum); });
  }

  template <int kRows, int kPanels, class Panel>
  CLIFFLESS_INLINE static void add_group(Tile<V, kRows, kPanels>& tile, const RoundedChunk* a,
                                         const Panel* panels, Index g, int part) {
    typename L::template Dot<kBits> dots[kRows][kPanels];
    CLIFFLESS_UNROLL
    for (int step = 0; step < kGroup / 4; ++step) {
      const int word = part * 4 + step;
      tile.each([&](Reg& /*sum*/, int i, int j) CLIFFLESS_LAMBDA {
        const auto four =
            typename Vectors::U32{} + read_as<std::uint32_t>(a[i].codes + 4 * (8 * g + word));
        dots[i][j].add(step, panels[j].word(g, word), four);
      });
    }
    tile.each([&](Reg& sum, int i, int j) CLIFFLESS_LAMBDA {
      const auto dot = __builtin_convertvector(dots[i][j].total(), typename Vectors::F32) *
                       panels[j].scale(g, part, kParts);
      sum = V::fma(__builtin_bit_cast(Reg, dot), V::splat(a[i].scales[g]), sum);
      if constexpr (kBits < 8) {
        const float total = kGroup == 16 ? a[i].sums16[2 * g + part] : a[i].sums32[g];
        sum = V::fma(__builtin_bit_cast(Reg, panels[j].offset(g, part, kParts)), V::splat(total),
                     sum);
      }
    });
  }

  template <int kMostRows, class Panel>
  CLIFFLESS_INLINE static void band(const RoundedChunk* a, Index m, const Panel* panels,
                                    Index depth, float* sums) {
    with_constant<kMostRows>(m, [&](auto rows) CLIFFLESS_LAMBDA {
      for (Index j = 0; j < kQuantPanels; j += 2)
        tile<rows, 2>(a, panels + j, depth, sums + j * V::kLanes);
    });
  }

 public:
  static void multiply(const RoundedChunk* a, Index m, const std::byte* decoded, Index depth,
                       float* sums) {
    for (Index i = 0; i < m; i += L::kRoundedRows) {
      band<L::kRoundedRows>(a + i, m - i, reinterpret_cast<const Decoded<L>*>(decoded), depth,
                            sums + i * kWidth);
    }
  }

  template <class Packed>
  static void multiply_packed(const RoundedChunk* a, Index m, const std::byte* first, Index stride,
                              Index depth, float* sums) {
    Packed panels[kQuantPanels];
    for (Index j = 0; j < kQuantPanels; ++j) panels[j].data = first + j * stride;
    band<kFusedRows>(a, m, panels, depth, sums);
  }
};

}  // namespace cliffless::cpu
