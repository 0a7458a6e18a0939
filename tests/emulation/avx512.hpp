// AVX-512 on a CPU that has AVX2: SIMDe's portable intrinsics, and those that Debian's SIMDe lacks.
// Like the instructions, the masked ones touch no memory under a clear bit.
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE
#include <simde/x86/avx512.h>

#include <cstring>

#include "avx512_bf16.hpp"

namespace cliffless::emulation {

template <class Lane, class Reg>
[[gnu::noinline]] static Reg masked_load(unsigned mask, const void* from) {
  Lane lanes[sizeof(Reg) / sizeof(Lane)] = {};
  for (unsigned i = 0; i < sizeof(Reg) / sizeof(Lane); ++i) {
    if ((mask >> i & 1) != 0)
      std::memcpy(lanes + i, static_cast<const Lane*>(from) + i, sizeof(Lane));
  }
  Reg result;
  std::memcpy(&result, lanes, sizeof result);
  return result;
}

template <class Lane, class Reg>
[[gnu::noinline]] static void masked_store(void* to, unsigned mask, Reg v) {
  for (unsigned i = 0; i < sizeof(Reg) / sizeof(Lane); ++i) {
    if ((mask >> i & 1) == 0) continue;
    std::memcpy(static_cast<Lane*>(to) + i, reinterpret_cast<const Lane*>(&v) + i, sizeof(Lane));
  }
}

/// Applies an AVX2 conversion to each half of a register.
template <class Result, class In, class Reg, class Convert>
[[gnu::noinline]] static Result by_halves(Reg v, Convert convert) {
  In in[2];
  static_assert(sizeof in == sizeof v);
  std::memcpy(in, &v, sizeof in);
  const decltype(convert(in[0])) out[2] = {convert(in[0]), convert(in[1])};
  Result result;
  static_assert(sizeof out == sizeof result);
  std::memcpy(&result, out, sizeof result);
  return result;
}

template <class Reg>
[[gnu::noinline]] static void aligned_store(void* to, Reg v) {
  if (reinterpret_cast<std::uintptr_t>(to) % sizeof v != 0) __builtin_trap();
  std::memcpy(to, &v, sizeof v);
}

template <class Reg>
[[gnu::noinline]] static std::uint32_t greater_halves(Reg a, Reg b) {
  std::uint16_t x[32];
  std::uint16_t y[32];
  std::memcpy(x, &a, sizeof x);
  std::memcpy(y, &b, sizeof y);
  std::uint32_t mask = 0;
  for (unsigned i = 0; i < 32; ++i) mask |= (x[i] > y[i] ? 1U : 0U) << i;
  return mask;
}

template <class Reg>
[[gnu::noinline]] static Reg masked_shuffle(Reg kept, std::uint64_t mask, Reg from, Reg places) {
  std::uint8_t bytes[3][64];
  std::memcpy(bytes[0], &kept, sizeof kept);
  std::memcpy(bytes[1], &from, sizeof from);
  std::memcpy(bytes[2], &places, sizeof places);
  for (unsigned i = 0; i < 64; ++i) {
    if ((mask >> i & 1) != 0)
      bytes[0][i] = bytes[2][i] < 128 ? bytes[1][i / 16 * 16 + bytes[2][i] % 16] : 0;
  }
  std::memcpy(&kept, bytes[0], sizeof kept);
  return kept;
}

static __m128i truncate_to_16(__m256i v) {
  const __m256i low = _mm256_and_si256(v, _mm256_set1_epi32(0xFFFF));
  return _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
}

}  // namespace cliffless::emulation

#undef _mm512_maskz_loadu_ps
#undef _mm512_maskz_loadu_pd
#undef _mm256_maskz_loadu_epi16
#undef _mm512_maskz_loadu_epi16
#undef _mm512_mask_storeu_ps
#undef _mm512_mask_storeu_pd
#undef _mm256_mask_storeu_epi16
#undef _mm512_shuffle_f32x4
#undef _mm512_shuffle_f64x2
#undef _mm512_madd_epi16
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtps_pd
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtpd_ps
#undef _mm512_zextsi256_si512
#undef _mm512_stream_si512
#undef _mm512_cmpgt_epu16_mask
#undef _mm512_mask_shuffle_epi8

// These stand in for the intrinsics.
#define CLIFFLESS_BY_HALVES(Result, In, v, expression) \
  cliffless::emulation::by_halves<Result, In>(v, [](In x) { return expression; })
#define _mm512_maskz_loadu_ps cliffless::emulation::masked_load<float, __m512>
#define _mm512_maskz_loadu_pd cliffless::emulation::masked_load<double, __m512d>
#define _mm256_maskz_loadu_epi16 cliffless::emulation::masked_load<short, __m256i>
#define _mm512_maskz_loadu_epi16 cliffless::emulation::masked_load<short, __m512i>
#define _mm512_mask_storeu_ps cliffless::emulation::masked_store<float>
#define _mm512_mask_storeu_pd cliffless::emulation::masked_store<double>
#define _mm256_mask_storeu_epi16 cliffless::emulation::masked_store<short>
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4
#define _mm512_shuffle_f64x2 simde_mm512_shuffle_f64x2
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_cvtph_ps(v) CLIFFLESS_BY_HALVES(__m512, __m128i, v, _mm256_cvtph_ps(x))
#define _mm512_cvtps_ph(v, mode) CLIFFLESS_BY_HALVES(__m256i, __m256, v, _mm256_cvtps_ph(x, mode))
#define _mm512_cvtps_pd(v) CLIFFLESS_BY_HALVES(__m512d, __m128, v, _mm256_cvtps_pd(x))
#define _mm512_cvtepu16_epi32(v) CLIFFLESS_BY_HALVES(__m512i, __m128i, v, _mm256_cvtepu16_epi32(x))
#define _mm512_cvtepi32_epi16(v) \
  CLIFFLESS_BY_HALVES(__m256i, __m256i, v, cliffless::emulation::truncate_to_16(x))
#define _mm512_cvtepu8_epi16(v) CLIFFLESS_BY_HALVES(__m512i, __m128i, v, _mm256_cvtepu8_epi16(x))
#define _mm512_cvtepi8_epi32(v) \
  CLIFFLESS_BY_HALVES(__m512i, long long, v, _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(x)))
#define _mm512_zextsi256_si512(v) _mm512_inserti64x4(_mm512_setzero_si512(), v, 0)
#define _mm512_cvtpd_ps(v) CLIFFLESS_BY_HALVES(__m256, __m256d, v, _mm256_cvtpd_ps(x))
#define _mm512_cmpgt_epu16_mask cliffless::emulation::greater_halves
#define _mm512_mask_shuffle_epi8 cliffless::emulation::masked_shuffle
#define _mm512_stream_si512 cliffless::emulation::aligned_store
