// Strict products with decoded weights: each becomes its f32 value, in a register.
#pragma once

#include "cpu/kernels/decode.hpp"

namespace cliffless::cpu {

template <class L, int kGroup, bool kSigned>
class QuantFloats {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  using Vectors = Lanes<V::kLanes>;

  static constexpr Index kMostGroupBytes = Index{kGroup} * V::kLanes * (kSigned ? 9 : 7) / 8;

  /// The values of one byte of each lane's codes. Signed codes have no offset.
  CLIFFLESS_INLINE static Reg weight(typename Vectors::U32 codes, int byte, Reg scale, Reg offset) {
    const auto code = kSigned ? typename Vectors::I32(codes << (24 - 8 * byte)) >> 24
                              : typename Vectors::I32(L::byte_of(codes, byte));
    const auto value =
        __builtin_bit_cast(Reg, __builtin_convertvector(code, typename Vectors::F32));
    return kSigned ? V::mul(scale, value) : V::fma(scale, value, offset);
  }

  /// Calls visit(byte, weights) for the four weights of each row in one word of a panel.
  template <class Visit>
  CLIFFLESS_INLINE static void for_each_weight(const typename Decoded<L>::Group& group,
                                               Visit visit) {
    const auto codes = L::in_order(group.word(0));
    const auto scale = L::in_order(__builtin_bit_cast(Reg, group.scale(0)));
    const auto offset = kSigned ? scale : L::in_order(__builtin_bit_cast(Reg, group.offset(0)));
    CLIFFLESS_UNROLL
    for (int byte = 0; byte < 4; ++byte) visit(byte, weight(codes, byte, scale, offset));
  }

  template <int kCount>
  [[gnu::noinline]] static void tile(const float* a, const Decoded<L>* panels, Index depth,
                                     float* sums, const PanelPointers& next, Index ahead,
                                     Index step) {
    Tile<V, kCount, kQuantPanels> tile;
    tile.clear();
    for (Index group = 0; group < depth / kGroup; ++group, ahead += step) {
      CLIFFLESS_UNROLL
      for (const std::byte* at : next.at) prefetch_bytes<kMostGroupBytes>(at + ahead);
      for (int word = 0; word < kGroup / 4; ++word, a += 4) {
        const auto* words = afresh(panels->codes + group * (kGroup / 4) + word);
        const auto* scales = afresh(panels->scales + group);
        CLIFFLESS_UNROLL
        for (int j = 0; j < kQuantPanels; ++j) {
          constexpr Index kApart = kDecodedRowBytes / 4;
          // More rows than one leave no registers to keep their activations in.
          const float* terms = kCount > 1 ? afresh(a) : a;
          for_each_weight({words + j * kApart, scales + j * kApart}, [&](int byte,
                                                                         Reg w) CLIFFLESS_LAMBDA {
            CLIFFLESS_UNROLL
            for (int i = 0; i < kCount; ++i) {
              tile.sums[i][j] =
                  L::in_order(V::fma(V::splat(terms[i * kChunkStride + byte]), w, tile.sums[i][j]));
            }
          });
        }
      }
    }
    tile.each([&](Reg& sum, Index i, Index j)
                  CLIFFLESS_LAMBDA { V::store(sums + (i * kQuantPanels + j) * V::kLanes, sum); });
  }

 public:
  static constexpr int kRows = L::kRegisters / 8;

  static void multiply(const float* a, Index m, const std::byte* decoded, Index depth, float* sums,
                       const NextWeights& next) {
    const Index share = next.bytes / ceil_div(m, kRows);
    for (Index i = 0; i < m; i += kRows) {
      with_constant<kRows>(m - i, [&](auto rows) CLIFFLESS_LAMBDA {
        tile<rows>(a + i * kChunkStride, reinterpret_cast<const Decoded<L>*>(decoded), depth,
                   sums + i * kQuantPanels * V::kLanes, next.first, i / kRows * share,
                   share / (kChunk / kGroup));
      });
    }
  }

  /// The panels are read in step, as `QuantRounded` reads them.
  template <class Packed>
  static void multiply_row(const float* a, const PanelPointers& panels, Index depth, float* sums) {
    for (Index first = 0, offset = 0; first < depth; first += kChunk) {
      Tile<V, 1, kQuantPanels> tile;
      tile.clear();
      const float* terms = a + first / kChunk * kChunkStride;
      for (Index k = first; k < lesser(depth, first + kChunk);
           k += 32, terms += 32, offset += Packed::kBlockBytes) {
        Reg scales[kQuantPanels];
        Reg offsets[kQuantPanels];
        tile.each([&](Reg& /*sum*/, int /*i*/, int j) CLIFFLESS_LAMBDA {
          const Packed block{panels.at[j] + offset, 0};
          block.prefetch();
          scales[j] = __builtin_bit_cast(Reg, block.scale(0));
          offsets[j] = kSigned ? scales[j] : __builtin_bit_cast(Reg, block.offset(0));
        });
        CLIFFLESS_UNROLL
        for (int word = 0; word < 8; ++word) {
          tile.each([&](Reg& sum, int /*i*/, int j) CLIFFLESS_LAMBDA {
            const auto codes = L::in_order(Packed{afresh(panels.at[j] + offset), 0}.word(word));
            CLIFFLESS_UNROLL
            for (int byte = 0; byte < 4; ++byte) {
              sum = L::in_order(V::fma(V::splat(terms[4 * word + byte]),
                                       weight(codes, byte, scales[j], offsets[j]), sum));
            }
          });
        }
      }
      tile.each([&](Reg& sum, Index /*i*/, Index j)
                    CLIFFLESS_LAMBDA { V::store(sums + j * V::kLanes, sum); });
      sums += kQuantPanels * V::kLanes;
    }
  }

  static void expand(const std::byte* __restrict decoded, Index depth, float* __restrict to,
                     Index stride) {
    const auto& panel = *reinterpret_cast<const Decoded<L>*>(decoded);
    for (Index word = 0; word < depth / 4; ++word) {
      for_each_weight({panel.codes + word, panel.scales + word / (kGroup / 4)},
                      [&](int /*byte*/, Reg w) CLIFFLESS_LAMBDA {
                        V::store(to, w);
                        to += stride;
                      });
    }
  }
};

}  // namespace cliffless::cpu
