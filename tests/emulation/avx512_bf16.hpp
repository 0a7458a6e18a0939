// A model of the AVX512-BF16 instructions, from their definitions in Intel's manual. Whatever the
// floating-point mode, they round to nearest even, and take subnormal operands and results as
// zeros.
#pragma once

#include <cstdint>
#include <cstring>

namespace cliffless::emulation {

[[maybe_unused]] static __m256 flushed(__m256 v) {
  const __m256 sign = _mm256_set1_ps(-0.0F);
  const __m256 tiny =
      _mm256_cmp_ps(_mm256_andnot_ps(sign, v), _mm256_set1_ps(0x1p-126F), _CMP_LT_OQ);
  return _mm256_blendv_ps(v, _mm256_and_ps(sign, v), tiny);
}

/// The odd or the even bf16 of each word, as an operand.
[[maybe_unused]] static __m256 element(__m256i words, bool odd) {
  return flushed(
      _mm256_castsi256_ps(_mm256_slli_epi32(odd ? _mm256_srli_epi32(words, 16) : words, 16)));
}

/// `vdpbf16ps`: an FMA of the odd elements, and then one of the even ones.
template <class Reg>
[[gnu::noinline]] static Reg dot_bf16(Reg sum, Reg a, Reg b) {
  __m256 sums[2];
  __m256i x[2];
  __m256i y[2];
  std::memcpy(sums, &sum, sizeof sum);
  std::memcpy(x, &a, sizeof a);
  std::memcpy(y, &b, sizeof b);
  for (int half = 0; half < 2; ++half) {
    for (const bool odd : {true, false})
      sums[half] = flushed(
          _mm256_fmadd_ps(element(x[half], odd), element(y[half], odd), flushed(sums[half])));
  }
  std::memcpy(&sum, sums, sizeof sum);
  return sum;
}

/// `vcvtne2ps2bf16`: the second operand gives the low half of the result.
template <class Result, class Reg>
[[gnu::noinline]] static Result round_to_bf16(Reg high, Reg low) {
  std::uint32_t from[32];
  std::uint16_t to[32];
  std::memcpy(from, &low, sizeof low);
  std::memcpy(from + 16, &high, sizeof high);
  for (int i = 0; i < 32; ++i) {
    const std::uint32_t x = from[i];
    const std::uint32_t magnitude = x & 0x7FFFFFFF;
    to[i] = magnitude < 0x00800000   ? x >> 16 & 0x8000
            : magnitude > 0x7F800000 ? x >> 16 | 0x40
                                     : (x + 0x7FFF + (x >> 16 & 1)) >> 16;
  }
  Result result;
  std::memcpy(&result, to, sizeof to);
  return result;
}

/// `vfpclassps`, for the one class that the kernels ask for.
template <class Reg>
[[gnu::noinline]] static unsigned subnormal_lanes(Reg v, int classes) {
  if (classes != 0x20) __builtin_trap();
  std::uint32_t lanes[16];
  std::memcpy(lanes, &v, sizeof v);
  unsigned mask = 0;
  for (unsigned i = 0; i < 16; ++i)
    mask |= ((lanes[i] & 0x7FFFFFFF) - 1 < 0x007FFFFF ? 1U : 0U) << i;
  return mask;
}

}  // namespace cliffless::emulation

#undef _mm512_cvtne2ps_pbh
#undef _mm512_fpclass_ps_mask
#undef _mm512_kortestz
#define _mm512_cvtne2ps_pbh cliffless::emulation::round_to_bf16<__m512i>
#define _mm512_fpclass_ps_mask cliffless::emulation::subnormal_lanes
#define _mm512_kortestz(a, b) (((a) | (b)) == 0 ? 1 : 0)
