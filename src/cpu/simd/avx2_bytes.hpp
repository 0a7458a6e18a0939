// With and without AVX-VNNI. scalar_bytes.hpp states the contract.
#pragma once

#include "cpu/simd/avx2.hpp"
#include "cpu/simd/lanes.hpp"
#include "cpu/simd/pair_dot.hpp"
#include "cpu/simd/vnni_dot.hpp"

// The tests define this to a header that emulates the intrinsic.
#if defined(CLIFFLESS_AVXVNNI_EMULATION)
#include CLIFFLESS_AVXVNNI_EMULATION
#endif

namespace cliffless::cpu::avx2 {

struct LayerWithBytes : Layer {
  using U32 = Lanes<8>::U32;
  using I32 = Lanes<8>::I32;
  static constexpr int kInt8Mr = 4;
  template <int kBits>
  using Dot = PairDot<LayerWithBytes, kBits>;

  CLIFFLESS_INLINE static U32 look_up(const std::int8_t (&table)[16], U32 indices) {
    return U32(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(table)), __m256i(indices)));
  }

  CLIFFLESS_INLINE static void gather_words(const std::byte* first, Index stride, U32 (&words)[4]) {
    __m256 columns[4];
    gather_columns(first, stride, columns);
    CLIFFLESS_UNROLL
    for (int w = 0; w < 4; ++w) words[w] = U32(columns[w]);
  }

  CLIFFLESS_INLINE static U32 byte_of(U32 words, int index) {
    if (index == 3) return words >> 24;
    if (index == 0) return words & 255U;
    const U32 picks = U32{0, 4, 8, 12, 0, 4, 8, 12} + (0x80808000U + index);
    return U32(_mm256_shuffle_epi8(__m256i(words), __m256i(picks)));
  }

  /// Each lane's four f8_e4m3 codes, as their values over 256: that is what their bits are in an
  /// f16.
  CLIFFLESS_INLINE static void widen_e4m3(U32 words, __m256 (&values)[4]) {
    const U32 picks{0x05040100, 0x0D0C0908, 0x07060302, 0x0F0E0B0A,
                    0x05040100, 0x0D0C0908, 0x07060302, 0x0F0E0B0A};
    const __m256i pairs =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8(__m256i(words), __m256i(picks)), 0xD8);
    CLIFFLESS_UNROLL
    for (int odd = 0; odd < 2; ++odd) {
      const __m256i at_top = odd != 0 ? pairs : _mm256_slli_epi16(pairs, 8);
      const auto halves = __m256i(U32(_mm256_srai_epi16(at_top, 1)) & 0xBF80BF80U);
      values[odd] = _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
      values[2 + odd] = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1));
    }
  }

  /// The instruction takes one side as unsigned, so a weight's sign moves to its activation.
  template <bool kSigned>
  CLIFFLESS_INLINE static U32 multiply_pairs(U32 weights, U32 activations) {
    const auto w = __m256i(weights);
    const auto a = __m256i(activations);
    return U32(kSigned ? _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(a, w))
                       : _mm256_maddubs_epi16(w, a));
  }
  CLIFFLESS_INLINE static U32 add_pairs(U32 a, U32 b) {
    return in_order(U32(_mm256_add_epi16(__m256i(a), __m256i(b))));
  }
  CLIFFLESS_INLINE static I32 add_widened(I32 sum, U32 pairs, bool first) {
    const auto wide = I32(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(1)));
    return in_order(first ? wide : sum + wide);
  }

  template <class Reg>
  CLIFFLESS_INLINE static Reg in_order(Reg v) {
    asm volatile("" : "+x"(v));
    return v;
  }
};

#if defined(__AVXVNNI__) || defined(CLIFFLESS_AVXVNNI_EMULATION)
struct LayerWithVnni : LayerWithBytes {
  template <int kBits>
  using Dot = VnniDot<LayerWithVnni, kBits>;

  CLIFFLESS_INLINE static I32 add_dot4(I32 sum, U32 unsigned_bytes, U32 signed_bytes) {
    return I32(
        _mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(unsigned_bytes), __m256i(signed_bytes)));
  }
};
#endif

}  // namespace cliffless::cpu::avx2
