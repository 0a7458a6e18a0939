// With and without VNNI. scalar_bytes.hpp states the contract.
#pragma once

#include "cpu/simd/avx512.hpp"
#include "cpu/simd/lanes.hpp"
#include "cpu/simd/pair_dot.hpp"

namespace cliffless::cpu::avx512 {

struct LayerWithBytes : Layer {
  using U32 = Lanes<16>::U32;
  using I32 = Lanes<16>::I32;
  static constexpr int kRoundedRows = 4;
  template <int kBits>
  using Dot = PairDot<LayerWithBytes, kBits>;

  CLIFFLESS_INLINE static U32 look_up(const std::int8_t (&table)[16], U32 indices) {
    return U32(
        _mm512_shuffle_epi8(_mm512_broadcast_i32x4(read_as<__m128i>(table)), __m512i(indices)));
  }

  CLIFFLESS_INLINE static U32 byte_of(U32 words, int index) {
    if (index == 3) return words >> 24;
    if (index == 0) return words & 255U;
    const U32 picks =
        U32{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} + (0x80808000U + index);
    return U32(_mm512_shuffle_epi8(__m512i(words), __m512i(picks)));
  }

  /// The instruction takes one side as unsigned, so a weight's sign moves to its activation.
  template <bool kSigned>
  CLIFFLESS_INLINE static U32 multiply_pairs(U32 weights, U32 activations) {
    const auto w = __m512i(weights);
    const auto a = __m512i(activations);
    if constexpr (!kSigned) return U32(_mm512_maddubs_epi16(w, a));
    const __m512i flipped =
        _mm512_mask_sub_epi8(a, _mm512_movepi8_mask(w), _mm512_setzero_si512(), a);
    return U32(_mm512_maddubs_epi16(_mm512_abs_epi8(w), flipped));
  }
  CLIFFLESS_INLINE static U32 add_pairs(U32 a, U32 b) {
    return in_order(U32(_mm512_add_epi16(__m512i(a), __m512i(b))));
  }
  CLIFFLESS_INLINE static I32 add_widened(I32 sum, U32 pairs, bool first) {
    const auto wide = I32(_mm512_madd_epi16(__m512i(pairs), _mm512_set1_epi16(1)));
    return in_order(first ? wide : sum + wide);
  }

  template <class Reg>
  CLIFFLESS_INLINE static Reg in_order(Reg v) {
#if !defined(CLIFFLESS_AVX512_EMULATION)
    asm volatile("" : "+v"(v));
#endif
    return v;
  }
};

#if defined(__AVX512VNNI__) || defined(CLIFFLESS_AVX512_EMULATION)
struct LayerWithVnni : LayerWithBytes {
  static constexpr int kRoundedRows = 6;

  template <int kBits>
  struct Dot {
    __m512i sum{};
    /// With signed weights the activations are the unsigned side, raised by 128. This is what that
    /// adds; it is the same for all rows, and computed once.
    __m512i excess{};

    CLIFFLESS_INLINE void add(int /*step*/, U32 weights, U32 activations) {
      if constexpr (kBits == 8) {
        sum = _mm512_dpbusd_epi32(sum, __m512i(activations ^ 0x80808080U), __m512i(weights));
        excess = _mm512_dpbusd_epi32(excess, __m512i(U32{} + 0x80808080U), __m512i(weights));
      } else {
        sum = _mm512_dpbusd_epi32(sum, __m512i(weights), __m512i(activations));
      }
    }
    CLIFFLESS_INLINE I32 total() const { return I32(sum) - I32(excess); }
  };
};
#endif

}  // namespace cliffless::cpu::avx512
