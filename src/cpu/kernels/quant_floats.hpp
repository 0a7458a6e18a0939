// Strict products with decoded weights: each becomes its f32 value, in a register.
#pragma once

#include "cpu/kernels/decode.hpp"

namespace cliffless::cpu {

template <class L, int kGroup, bool kSigned>
class QuantFloats {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  using Vectors = Lanes<V::kLanes>;

  /// Weight 4·word + byte of each row of a panel. Signed codes have no offset.
  CLIFFLESS_INLINE static Reg weight(const Decoded<L>& panel, Index word, int byte) {
    const auto codes = panel.codes[word];
    const auto code = kSigned ? typename Vectors::I32(codes << (24 - 8 * byte)) >> 24
                              : typename Vectors::I32(codes >> 8 * byte & 255U);
    const Index group = static_cast<std::uint64_t>(word) / (kGroup / 4);
    const auto value =
        __builtin_bit_cast(Reg, __builtin_convertvector(code, typename Vectors::F32));
    const auto scale = __builtin_bit_cast(Reg, panel.scales[group]);
    return kSigned ? V::mul(scale, value)
                   : V::fma(scale, value, __builtin_bit_cast(Reg, panel.offsets[group]));
  }

  template <int kRows>
  [[gnu::noinline]] static void tile(const float* a, Index stride, const Decoded<L>* panels,
                                     Index depth, float* sums) {
    Tile<V, kRows, kQuantPanels> tile;
    tile.clear();
    for (Index word = 0; word < depth / 4; ++word, a += 4) {
      CLIFFLESS_UNROLL
      for (int byte = 0; byte < 4; ++byte) {
        tile.add_outer_product(
            [&](int i) CLIFFLESS_LAMBDA { return V::splat(a[i * stride + byte]); },
            [&](int j) CLIFFLESS_LAMBDA { return weight(panels[j], word, byte); });
      }
    }
    tile.each([&](Reg& sum, Index i, Index j)
                  CLIFFLESS_LAMBDA { V::store(sums + (i * kQuantPanels + j) * V::kLanes, sum); });
  }

 public:
  static void multiply(const float* a, Index stride, Index m, const std::byte* decoded, Index depth,
                       float* sums) {
    constexpr int kRows = L::kRegisters / 8;
    for (Index i = 0; i < m; i += kRows) {
      with_constant<kRows>(m - i, [&](auto rows) CLIFFLESS_LAMBDA {
        tile<rows>(a + i * stride, stride, reinterpret_cast<const Decoded<L>*>(decoded), depth,
                   sums + i * kQuantPanels * V::kLanes);
      });
    }
  }

  static void expand(const std::byte* __restrict decoded, Index depth, float* __restrict to,
                     Index stride) {
    for (Index word = 0; word < depth / 4; ++word) {
      CLIFFLESS_UNROLL
      for (int byte = 0; byte < 4; ++byte, to += stride)
        V::store(to, weight(*reinterpret_cast<const Decoded<L>*>(decoded), word, byte));
    }
  }
};

}  // namespace cliffless::cpu
