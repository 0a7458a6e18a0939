// With and without VNNI. scalar_bytes.hpp states the contract.
#pragma once

#include "cpu/simd/avx512.hpp"
#include "cpu/simd/lanes.hpp"
#include "cpu/simd/pair_dot.hpp"
#include "cpu/simd/vnni_dot.hpp"

namespace cliffless::cpu::avx512 {

struct LayerWithBytes : Layer {
  using U32 = Lanes<16>::U32;
  using I32 = Lanes<16>::I32;
  static constexpr int kInt8Mr = 4;
  template <int kBits>
  using Dot = PairDot<LayerWithBytes, kBits>;

  CLIFFLESS_INLINE static U32 look_up(const std::int8_t (&table)[16], U32 indices) {
    return U32(
        _mm512_shuffle_epi8(_mm512_broadcast_i32x4(read_as<__m128i>(table)), __m512i(indices)));
  }

  CLIFFLESS_INLINE static void gather_words(const std::byte* first, Index stride, U32 (&words)[4]) {
    __m512 columns[4];
    gather_columns(first, stride, columns);
    CLIFFLESS_UNROLL
    for (int w = 0; w < 4; ++w) words[w] = U32(columns[w]);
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
  static constexpr int kInt8Mr = 6;
  template <int kBits>
  using Dot = VnniDot<LayerWithVnni, kBits>;

  CLIFFLESS_INLINE static I32 add_dot4(I32 sum, U32 unsigned_bytes, U32 signed_bytes) {
    return I32(_mm512_dpbusd_epi32(__m512i(sum), __m512i(unsigned_bytes), __m512i(signed_bytes)));
  }
};
#endif

}  // namespace cliffless::cpu::avx512
