// With and without the dot-product extension. scalar_bytes.hpp states the contract.
#pragma once

#include "cpu/simd/lanes.hpp"
#include "cpu/simd/neon.hpp"
#include "cpu/simd/pair_dot.hpp"

namespace cliffless::cpu::neon {

struct LayerWithBytes : Layer {
  using U32 = Lanes<4>::U32;
  using I32 = Lanes<4>::I32;
  static constexpr int kInt8Mr = 4;
  template <int kBits>
  using Dot = PairDot<LayerWithBytes, kBits>;

  CLIFFLESS_INLINE static U32 look_up(const std::int8_t (&table)[16], U32 indices) {
    return U32(vqtbl1q_s8(vld1q_s8(table), uint8x16_t(indices)));
  }

  template <class Reg>
  CLIFFLESS_INLINE static Reg in_order(Reg v) {
    return v;
  }

  CLIFFLESS_INLINE static void gather_words(const std::byte* first, Index stride, U32 (&words)[4]) {
    F32::Reg rows[4];
    CLIFFLESS_UNROLL
    for (int i = 0; i < 4; ++i) rows[i] = read_as<F32::Reg>(first + i * stride);
    F32::transpose(rows);
    CLIFFLESS_UNROLL
    for (int w = 0; w < 4; ++w) words[w] = U32(rows[w]);
  }

  CLIFFLESS_INLINE static U32 byte_of(U32 words, int index) {
    return U32(vqtbl1q_u8(uint8x16_t(words), uint8x16_t(U32{0, 4, 8, 12} + (0x80808000U + index))));
  }

  /// Unsigned codes are under 128, so both sides can be taken as signed.
  template <bool kSigned>
  CLIFFLESS_INLINE static U32 multiply_pairs(U32 weights, U32 activations) {
    const auto w = int8x16_t(weights);
    const auto a = int8x16_t(activations);
    return U32(vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(a)), vmull_high_s8(w, a)));
  }
  CLIFFLESS_INLINE static U32 add_pairs(U32 a, U32 b) {
    return U32(vaddq_s16(int16x8_t(a), int16x8_t(b)));
  }
  CLIFFLESS_INLINE static I32 add_widened(I32 sum, U32 pairs, bool first) {
    return I32(first ? vpaddlq_s16(int16x8_t(pairs))
                     : vpadalq_s16(int32x4_t(sum), int16x8_t(pairs)));
  }
};

#if defined(__ARM_FEATURE_DOTPROD)
struct LayerWithDot : LayerWithBytes {
  static constexpr int kInt8Mr = 6;

  template <int kBits>
  struct Dot {
    int32x4_t sum{};
    CLIFFLESS_INLINE void add(int /*step*/, U32 weights, U32 activations) {
      sum = vdotq_s32(sum, int8x16_t(weights), int8x16_t(activations));
    }
    CLIFFLESS_INLINE I32 total() const { return I32(sum); }
  };
};
#endif

}  // namespace cliffless::cpu::neon
