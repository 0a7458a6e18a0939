// Relaxed products with decoded weights: activations are rounded to 8 bits, and each group is an
// integer dot product, scaled into an f32 sum.
#pragma once

#include "cpu/kernels/decode.hpp"

namespace cliffless::cpu {

/// Scales and sums stay f32, since activations may lie far outside the range of f16.
template <class L, int kGroup, int kFactor>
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
    if constexpr (kGroup == 16) {
      to->sums[2 * block] = scale * static_cast<float>(kFactor * low);
      to->sums[2 * block + 1] = scale * static_cast<float>(kFactor * high);
    } else {
      to->sums[block] = scale * static_cast<float>(kFactor * (low + high));
    }
  }
}

/// What a layer's `Dot` adds to each weight, and so to the code of zero.
template <class Dot>
inline constexpr int kRaiseOf = 0;
template <class Dot>
requires requires { Dot::kRaise; }
inline constexpr int kRaiseOf<Dot> = Dot::kRaise;

/// With mins, a group's offset multiplies the sum of its activations. Otherwise that sum comes
/// already multiplied by minus the code of zero, and shares the group's scale.
template <class L, int kGroup, int kBits, bool kHasMin>
class Int8 {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  using Vectors = Lanes<V::kLanes>;
  static constexpr Index kWidth = Index{kQuantPanels} * V::kLanes;
  static constexpr int kPanels = 2;
  static constexpr int kParts = 32 / kGroup;
  static constexpr bool kHasZero =
      !kHasMin && (kBits < 8 || kRaiseOf<typename L::template Dot<kBits>> != 0);

  /// Adds group `g` of the activations, times a group of each of kPanels panels.
  template <int kRows, class Group>
  CLIFFLESS_INLINE static void add_group(Tile<V, kRows, kPanels>& tile, const RoundedChunk* a,
                                         Index g, const Group (&weights)[kPanels]) {
    const std::int8_t* codes = afresh(a->codes + 32 * g);
    const float* scales = afresh(a->scales + g);
    const float* totals = afresh(a->sums + g * kParts);
    constexpr Index kRowBytes = sizeof(RoundedChunk);
    CLIFFLESS_UNROLL
    for (int part = 0; part < kParts; ++part) {
      typename L::template Dot<kBits> dots[kRows][kPanels];
      CLIFFLESS_UNROLL
      for (int step = 0; step < kGroup / 4; ++step) {
        const int word = part * 4 + step;
        tile.each([&](Reg& /*sum*/, int i, int j) CLIFFLESS_LAMBDA {
          const auto four = read_as<std::uint32_t>(codes + i * kRowBytes + Index{4} * word);
          dots[i][j].add(step, weights[j].word(word), typename Vectors::U32{} + four);
        });
      }
      tile.each([&](Reg& sum, int i, int j) CLIFFLESS_LAMBDA {
        const auto dot = __builtin_bit_cast(
            Reg, __builtin_convertvector(dots[i][j].total(), typename Vectors::F32));
        const Reg scale = V::splat(scales[i * kRowBytes / 4]);
        const Reg total = V::splat(totals[i * kRowBytes / 4 + part]);
        const Reg scaled = kHasZero ? V::fma(dot, scale, total) : V::mul(dot, scale);
        sum = V::fma(scaled, __builtin_bit_cast(Reg, weights[j].scale(part)), sum);
        if constexpr (kHasMin)
          sum = V::fma(__builtin_bit_cast(Reg, weights[j].offset(part)), total, sum);
      });
    }
  }

  template <int kRows, class Change>
  CLIFFLESS_INLINE static void with_sums(float* sums, Change change) {
    Tile<V, kRows, kPanels> tile;
    tile.each([&](Reg& sum, Index i, Index j)
                  CLIFFLESS_LAMBDA { sum = V::load(sums + i * kWidth + j * V::kLanes); });
    change(tile);
    tile.each([&](Reg& sum, Index i, Index j)
                  CLIFFLESS_LAMBDA { V::store(sums + i * kWidth + j * V::kLanes, sum); });
  }

  /// Prefetches `step` bytes from each of `next` with each group.
  template <int kRows>
  [[gnu::noinline]] static void decoded_tile(const RoundedChunk* a, const Decoded<L>* panels,
                                             Index depth, float* sums, const std::byte* const* next,
                                             Index ahead, Index step) {
    with_sums<kRows>(sums, [&](auto& tile) CLIFFLESS_LAMBDA {
      for (Index g = 0; g < depth / 32; ++g, ahead += step) {
        const auto* words = afresh(panels->codes + 8 * g);
        const auto* scales = afresh(panels->scales + g * kParts);
        typename Decoded<L>::Group weights[kPanels];
        CLIFFLESS_UNROLL
        for (int j = 0; j < kPanels; ++j) {
          constexpr Index kApart = kDecodedRowBytes / 4;
          weights[j] = {words + j * kApart, scales + j * kApart};
          prefetch_bytes<1>(next[j] + ahead);
        }
        for (Index at = kCacheLine; at < step; at += kCacheLine) {
          CLIFFLESS_UNROLL
          for (int j = 0; j < kPanels; ++j) prefetch_bytes<1>(next[j] + ahead + at);
        }
        add_group(tile, a, g, weights);
      }
    });
  }

  /// The panels are read in step, since memory is fastest in several steady streams.
  template <int kRows, class Packed>
  [[gnu::noinline]] static void packed_band(const RoundedChunk* a, const PanelPointers& panels,
                                            Index depth, float* sums) {
    constexpr int kTurn = Packed::kGroups == 1 ? 1 : 2;
    const Prefetch how = panels.prefetch;
    for (std::uint64_t first = 0, offset = 0; first < static_cast<std::uint64_t>(depth) / 32;
         first += Packed::kGroups, offset += Packed::kBlockBytes) {
      const RoundedChunk* chunk = a + first / 8 * kRows;
      CLIFFLESS_UNROLL
      for (int turn = 0; turn < Packed::kGroups; turn += kTurn) {
        for (Index j = 0; j < kQuantPanels; j = opaque(j + kPanels)) {
          const std::byte* left = panels.at[j] + offset;
          const std::byte* right = panels.at[j + 1] + offset;
          with_sums<kRows>(afresh(sums + j * V::kLanes), [&](auto& tile) CLIFFLESS_LAMBDA {
            CLIFFLESS_UNROLL
            for (int g = turn; g < turn + kTurn; ++g) {
              const Packed weights[kPanels] = {{left = afresh(left), g},
                                               {right = afresh(right), g}};
              weights[0].prefetch(how);
              weights[1].prefetch(how);
              add_group(tile, chunk, Packed::kGroups == 8 ? g : first % 8 + g, weights);
            }
          });
        }
      }
    }
  }

 public:
  static void multiply(const RoundedChunk* a, Index m, const std::byte* decoded, Index depth,
                       float* sums, const NextWeights& next) {
    const Index share = next.bytes / ceil_div(m, L::kInt8Mr);
    for (Index i = 0, rows = 0, ahead = 0; i < m; i += rows, ahead += share) {
      // A last band of one row would load as much as a full one.
      rows = m - i == L::kInt8Mr + 1 ? (m - i + 1) / 2 : lesser(m - i, L::kInt8Mr);
      with_constant<L::kInt8Mr>(rows, [&](auto count) CLIFFLESS_LAMBDA {
        for (Index j = 0; j < kQuantPanels; j += kPanels) {
          decoded_tile<count>(a + i, reinterpret_cast<const Decoded<L>*>(decoded) + j, depth,
                              sums + i * kWidth + j * V::kLanes, next.first.at + j, ahead,
                              share / (kChunk / 32));
        }
      });
    }
  }

  /// The loop over a long block is unrolled, and would be too large for more rows.
  template <class Packed>
  static constexpr int kFusedRows = Packed::kGroups == 1 ? L::kInt8Mr : 2;

  template <class Packed>
  static void multiply_packed(const RoundedChunk* a, Index m, const PanelPointers& panels,
                              Index depth, float* sums) {
    with_constant<kFusedRows<Packed>>(
        m, [&](auto rows) CLIFFLESS_LAMBDA { packed_band<rows, Packed>(a, panels, depth, sums); });
  }
};

}  // namespace cliffless::cpu
