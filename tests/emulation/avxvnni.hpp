// AVX-VNNI's one instruction that the kernels use, on a CPU that has AVX2.
#pragma once

#include <immintrin.h>

namespace cliffless::emulation {

/// `vpdpbusd`. The bytes are widened first, so nothing saturates.
[[gnu::noinline]] static __m256i dot_bytes(__m256i sum, __m256i unsigned_bytes,
                                           __m256i signed_bytes) {
  const __m256i even = _mm256_madd_epi16(_mm256_and_si256(unsigned_bytes, _mm256_set1_epi16(0xFF)),
                                         _mm256_srai_epi16(_mm256_slli_epi16(signed_bytes, 8), 8));
  const __m256i odd =
      _mm256_madd_epi16(_mm256_srli_epi16(unsigned_bytes, 8), _mm256_srai_epi16(signed_bytes, 8));
  return _mm256_add_epi32(sum, _mm256_add_epi32(even, odd));
}

}  // namespace cliffless::emulation

#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 cliffless::emulation::dot_bytes
