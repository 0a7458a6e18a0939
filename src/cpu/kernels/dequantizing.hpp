// Strict products with decoded weights: each becomes its f32 value, in a register.
#pragma once

#include "cpu/kernels/decode.hpp"

namespace cliffless::cpu {

inline constexpr int kDequantizingMr = 4;

template <class L, int kGroup, Codes kCodes>
class Dequantizing {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  using Vectors = Lanes<V::kLanes>;
  using Group = typename Decoded<L>::Group;

  static constexpr bool kSigned = kCodes != Codes::unsigned_integers;
  /// From one decoded panel to the next, in vectors.
  static constexpr Index kApart = kDecodedRowBytes / 4;
  static constexpr Index kMostGroupBytes = Index{kGroup} * V::kLanes * (kSigned ? 9 : 7) / 8;

  /// The values of one byte of each lane's codes. Signed codes have no offset.
  CLIFFLESS_INLINE static Reg weight(typename Vectors::U32 codes, int byte, Reg scale, Reg offset) {
    const auto value = __builtin_bit_cast(Reg, value_of<L, kCodes>(codes, byte));
    return kSigned ? V::mul(scale, value) : V::fma(scale, value, offset);
  }

  /// Calls visit(byte, weights) for each byte of the codes.
  template <class Visit>
  CLIFFLESS_INLINE static void for_each_byte(typename Vectors::U32 codes, Reg scale, Reg offset,
                                             Visit visit) {
    if constexpr (kCodes == Codes::floats && requires { &L::widen_e4m3; }) {
      Reg values[4];
      L::widen_e4m3(codes, values);
      const Reg raised = V::mul(scale, V::splat(256));
      CLIFFLESS_UNROLL
      for (int byte = 0; byte < 4; ++byte) visit(byte, V::mul(raised, values[byte]));
    } else {
      CLIFFLESS_UNROLL
      for (int byte = 0; byte < 4; ++byte) visit(byte, weight(codes, byte, scale, offset));
    }
  }

  /// Calls visit(byte, weights) for the four weights of each row in one word of a panel.
  template <class Visit>
  CLIFFLESS_INLINE static void for_each_weight(const Group& group, Visit visit) {
    const auto codes = L::in_order(group.word(0));
    const auto scale = L::in_order(__builtin_bit_cast(Reg, group.scale(0)));
    const auto offset = kSigned ? scale : L::in_order(__builtin_bit_cast(Reg, group.offset(0)));
    for_each_byte(codes, scale, offset, visit);
  }

  /// One word of every panel, a panel at a time.
  template <int kCount>
  CLIFFLESS_INLINE static void add_word(Tile<V, kCount, kQuantPanels>& tile, const float* a,
                                        const Group& first) {
    CLIFFLESS_UNROLL
    for (int j = 0; j < kQuantPanels; ++j) {
      // More rows than one leave no registers to keep their activations in.
      const float* terms = kCount > 1 ? afresh(a) : a;
      for_each_weight({first.words + j * kApart, first.scales + j * kApart},
                      [&](int byte, Reg w) CLIFFLESS_LAMBDA {
                        CLIFFLESS_UNROLL
                        for (int i = 0; i < kCount; ++i) {
                          tile.accumulators[i][j] =
                              L::in_order(V::fma(V::splat(terms[i * kChunkStride + byte]), w,
                                                 tile.accumulators[i][j]));
                        }
                      });
    }
  }

  /// One word of two panels, a byte at a time, so that both share each activation.
  template <int kCount>
  CLIFFLESS_INLINE static void add_word(Tile<V, kCount, 2>& tile, const float* a,
                                        const Group& first) {
    const typename Vectors::U32 codes[] = {L::in_order(first.word(0)),
                                           L::in_order(first.word(kApart))};
    CLIFFLESS_UNROLL
    for (int byte = 0; byte < 4; ++byte) {
      const auto* scales = afresh(first.scales);
      Reg weights[2];
      CLIFFLESS_UNROLL
      for (int j = 0; j < 2; ++j) {
        const Group each{nullptr, scales + j * kApart};
        weights[j] = L::in_order(weight(codes[j], byte, __builtin_bit_cast(Reg, each.scale(0)),
                                        __builtin_bit_cast(Reg, each.offset(0))));
      }
      tile.add_outer_product([&](int i)
                                 CLIFFLESS_LAMBDA { return V::splat(a[i * kChunkStride + byte]); },
                             [&](int j) CLIFFLESS_LAMBDA { return weights[j]; });
    }
  }

  /// kCount rows times kPanels panels, from number `first`.
  template <int kCount, int kPanels>
  [[gnu::noinline]] static void tile(const float* a, const Decoded<L>* panels, Index first,
                                     Index depth, float* sums, const PanelPointers& next,
                                     Index ahead, Index step) {
    Tile<V, kCount, kPanels> tile;
    tile.clear();
    panels += first;
    for (Index group = 0; group < depth / kGroup; ++group, ahead += step) {
      CLIFFLESS_UNROLL
      for (int j = 0; j < kPanels; ++j) prefetch_bytes<kMostGroupBytes>(next.at[first + j] + ahead);
      for (int word = 0; word < kGroup / 4; ++word, a += 4) {
        add_word(
            tile, a,
            {afresh(panels->codes + group * (kGroup / 4) + word), afresh(panels->scales + group)});
      }
    }
    tile.each([&](Reg& sum, Index i, Index j) CLIFFLESS_LAMBDA {
      V::store(sums + (i * kQuantPanels + first + j) * V::kLanes, sum);
    });
  }

 public:
  static void multiply(const float* a, Index m, const std::byte* decoded, Index depth, float* sums,
                       const NextWeights& next) {
    const Index share = next.bytes / ceil_div(m, kDequantizingMr);
    for (Index i = 0; i < m; i += kDequantizingMr) {
      with_constant<kDequantizingMr>(m - i, [&](auto rows) CLIFFLESS_LAMBDA {
        // The sums may have half of the registers. Fewer panels beat making each weight twice.
        constexpr int kPanels = 2 * rows * kQuantPanels <= L::kRegisters ? kQuantPanels : 2;
        for (Index first = 0; first < kQuantPanels; first += kPanels) {
          tile<rows, kPanels>(a + i * kChunkStride, reinterpret_cast<const Decoded<L>*>(decoded),
                              first, depth, sums + i * kQuantPanels * V::kLanes, next.first,
                              i / kDequantizingMr * share, share / (kChunk / kGroup));
        }
      });
    }
  }

  /// The panels are read in step, as `Int8` reads them.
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
          block.prefetch(panels.prefetch);
          scales[j] = __builtin_bit_cast(Reg, block.scale(0));
          offsets[j] = kSigned ? scales[j] : __builtin_bit_cast(Reg, block.offset(0));
        });
        CLIFFLESS_UNROLL
        for (int word = 0; word < 8; ++word) {
          tile.each([&](Reg& sum, int /*i*/, int j) CLIFFLESS_LAMBDA {
            const auto codes = L::in_order(Packed{afresh(panels.at[j] + offset), 0}.word(word));
            for_each_byte(codes, scales[j], offsets[j], [&](int byte, Reg w) CLIFFLESS_LAMBDA {
              sum = L::in_order(V::fma(V::splat(terms[4 * word + byte]), w, sum));
            });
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
