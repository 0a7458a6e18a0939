// The int8 kernel on Arm's `smmla`, which multiplies two rows of eight bytes by two such columns. A
// register of sums is a square: the two columns of one row, and then those of the next.
#pragma once

#include "cpu/kernels/int8.hpp"
#include "cpu/simd/neon_matrix.hpp"

namespace cliffless::cpu {

/// What Int8Kernel::pair_rows makes of two rows.
struct [[gnu::may_alias]] RoundedPair {
  std::int8_t codes[kChunk / 8][2][8];
  float scales[kChunk / 32][2];
  float sums[kChunk / 16][2];
};
static_assert(sizeof(RoundedPair) == 2 * sizeof(RoundedChunk));

template <class L>
void pair_rounded_rows(RoundedChunk* a, Index m) {
  for (; m > 1; m -= 2, a += 2) {
    const RoundedChunk rows[2] = {a[0], a[1]};
    auto& pair = *reinterpret_cast<RoundedPair*>(a);
    for (int i = 0; i < 2; ++i) {
      for (Index k = 0; k < kChunk / 8; ++k)
        __builtin_memcpy(pair.codes[k][i], rows[i].codes + 8 * k, 8);
      for (Index g = 0; g < kChunk / 32; ++g) pair.scales[g][i] = rows[i].scales[g];
      for (Index g = 0; g < kChunk / 16; ++g) pair.sums[g][i] = rows[i].sums[g];
    }
  }
}

/// `kZero` is the code of zero. `OneRow` is the kernel for a last row that has no partner.
template <class L, int kGroup, int kZero, bool kHasMin, class OneRow>
class Int8Mmla {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  static constexpr Index kWidth = Index{kQuantPanels} * V::kLanes;
  /// The squares of a tile.
  static constexpr int kDown = L::kInt8Mr / 2;
  static constexpr int kAcross = 4;
  /// Integer sums start from the bits of this number. Taking it away then converts them, and unlike
  /// `scvtf` that can go to any of the vector pipes.
  static constexpr float kOrigin = 0x1.8p23F;

  /// One group of weights, for each pair of a tile's columns.
  struct Group {
    int8x16_t codes[kGroup / 8][kAcross];
    Reg scales[kAcross];
    Reg offsets[kHasMin ? kAcross : 1];
  };

  static void arrange(const Decoded<L>* panels, Index depth, Group* to) {
    for (Index g = 0; g < depth / kGroup; ++g, ++to) {
      CLIFFLESS_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        const Decoded<L>& panel = panels[j / 2];
        CLIFFLESS_UNROLL
        for (Index step = 0; step < kGroup / 8; ++step) {
          const auto* words = panel.codes + g * (kGroup / 4) + 2 * step;
          to->codes[step][j] = int8x16_t(j % 2 == 0 ? vzip1q_u32(words[0], words[1])
                                                    : vzip2q_u32(words[0], words[1])) -
                               std::int8_t{kZero};
        }
        to->scales[j] = neon::halves(panel.scales[g], panel.scales[g], j % 2);
        if constexpr (kHasMin)
          to->offsets[j] = neon::halves(panel.offsets[g], panel.offsets[g], j % 2);
      }
    }
  }

  CLIFFLESS_INLINE static Reg each_twice(const float (&pair)[2]) {
    const Reg both = vcombine_f32(vld1_f32(pair), vdup_n_f32(0));
    return vzip1q_f32(both, both);
  }

  /// Prefetches from the two places at `next`, which move by `step` bytes with each group.
  template <int kPairs>
  [[gnu::noinline]] static void tile(const RoundedPair* a, const Group* weights, Index depth,
                                     float* sums, const std::byte* const* next, Index ahead,
                                     Index step) {
    static constexpr Reg kOrigins = {kOrigin, kOrigin, kOrigin, kOrigin};
    Tile<V, kPairs, kAcross> squares;
    squares.clear();
    for (Index g = 0; g < depth / kGroup; ++g, ++weights, ahead += step) {
      prefetch_bytes<1>(next[0] + ahead);
      prefetch_bytes<1>(next[1] + ahead);
      int32x4_t dots[kPairs][kAcross];
      CLIFFLESS_UNROLL
      for (Index k = 0; k < kGroup / 8; ++k) {
        squares.each([&](Reg& /*sum*/, int i, int j) CLIFFLESS_LAMBDA {
          // A load costs the vector pipes nothing, where a copy of a register may.
          if (k == 0) asm volatile("ldr %q0, %1" : "=w"(dots[i][j]) : "Q"(kOrigins));
          dots[i][j] = vmmlaq_s32(dots[i][j], read_as<int8x16_t>(a[i].codes[g * (kGroup / 8) + k]),
                                  weights->codes[k][j]);
        });
      }
      squares.each([&](Reg& sum, int i, int j) CLIFFLESS_LAMBDA {
        const Reg scaled = (Reg(dots[i][j]) - kOrigin) * each_twice(a[i].scales[g * kGroup / 32]);
        sum = V::fma(scaled, weights->scales[j], sum);
        if constexpr (kHasMin) sum = V::fma(weights->offsets[j], each_twice(a[i].sums[g]), sum);
      });
    }
    squares.each([&](Reg& /*sum*/, Index i, Index j) CLIFFLESS_LAMBDA {
      float* place = sums + (2 * i + j % 2) * kWidth + j / 2 * V::kLanes;
      const Reg* two = squares.accumulators[i] + j / 2 * 2;
      V::store(place, V::load(place) + neon::halves(two[0], two[1], j % 2));
    });
  }

 public:
  static void multiply(const RoundedChunk* a, Index m, const std::byte* decoded, Index depth,
                       float* sums, const NextWeights& next) {
    const auto* pairs = reinterpret_cast<const RoundedPair*>(a);
    const Index share = next.bytes / greater(ceil_div(m / 2, kDown), 1);
    Group weights[kChunk / kGroup];
    for (Index j = 0; j < kQuantPanels; j += 2) {
      arrange(reinterpret_cast<const Decoded<L>*>(decoded) + j, depth, weights);
      for (Index i = 0, ahead = 0; i < m / 2; i += kDown, ahead += share) {
        with_constant<kDown>(m / 2 - i, [&](auto count) CLIFFLESS_LAMBDA {
          tile<count>(pairs + i, weights, depth, sums + 2 * i * kWidth + j * V::kLanes,
                      next.first.at + j, ahead, share / (kChunk / kGroup));
        });
      }
    }
    if (m % 2 != 0)
      OneRow::multiply(a + m - 1, 1, decoded, depth, sums + (m - 1) * kWidth, {next.first, 0});
  }
};

}  // namespace cliffless::cpu
