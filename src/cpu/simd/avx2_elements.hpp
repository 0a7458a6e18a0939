// scalar_elements.hpp states the contract.
#pragma once

#include "cpu/simd/avx2.hpp"

namespace cliffless::cpu::avx2 {

struct Elements {
  static constexpr int kLanes = 8;
  /// For parts of vectors.
  using Dense = Layer;
  using F32 [[gnu::vector_size(32)]] = float;
  using F64 [[gnu::vector_size(32)]] = double;
  using U32 [[gnu::vector_size(32)]] = std::uint32_t;
  using I32 [[gnu::vector_size(32)]] = std::int32_t;
  using U8 [[gnu::vector_size(32)]] = std::uint8_t;
  using U64 [[gnu::vector_size(32)]] = std::uint64_t;

  CLIFFLESS_INLINE static F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
  CLIFFLESS_INLINE static F64 fma(F64 a, F64 b, F64 c) { return _mm256_fmadd_pd(a, b, c); }
  CLIFFLESS_INLINE static F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
  CLIFFLESS_INLINE static F64 max(F64 a, F64 b) { return _mm256_max_pd(a, b); }
  CLIFFLESS_INLINE static F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }
  CLIFFLESS_INLINE static F64 min(F64 a, F64 b) { return _mm256_min_pd(a, b); }

  template <class Half>
  CLIFFLESS_INLINE static F32 load(const Half* p) {
    return avx2::F32::load(p);
  }
  CLIFFLESS_INLINE static void store(Float16* p, F32 v) { avx2::F32::store(p, v); }
  CLIFFLESS_INLINE static void store_halves(void* low, void* high, U32 v) {
    _mm256_storeu2_m128i(static_cast<__m128i_u*>(high), static_cast<__m128i_u*>(low), __m256i(v));
  }
  CLIFFLESS_INLINE static U32 load_bytes(const void* p) {
    return U32(_mm256_slli_epi16(_mm256_cvtepu8_epi16(load_16_bytes(p)), 8));
  }
  CLIFFLESS_INLINE static I32 load_signed_bytes(const void* p) {
    return I32(_mm256_cvtepi8_epi32(_mm_loadu_si64(p)));
  }

  CLIFFLESS_INLINE static U32 pack_f16(F32 a, F32 b) {
    return U32(_mm256_set_m128i(_mm256_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT),
                                _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)));
  }
  CLIFFLESS_INLINE static U32 pack_halves(U32 a, U32 b) {
    return U32(_mm256_permute4x64_epi64(_mm256_packus_epi32(__m256i(a), __m256i(b)), 0xD8));
  }
  /// For Rounding::to_bf16. In 16-bit lanes it is half the work.
  CLIFFLESS_INLINE static U32 pack_bf16(F32 a, F32 b) {
    const auto apart = __m256i(
        U64{0x0D0C090805040100, 0x0F0E0B0A07060302, 0x0D0C090805040100, 0x0F0E0B0A07060302});
    const __m256i x = _mm256_shuffle_epi8(__m256i(a), apart);
    const __m256i y = _mm256_shuffle_epi8(__m256i(b), apart);
    const __m256i high = _mm256_unpackhi_epi64(x, y);
    const auto half = __m256i((U32(high) & 0x00010001U) | 0x7FFE7FFEU);
    const __m256i carry =
        _mm256_srli_epi16(_mm256_avg_epu16(_mm256_unpacklo_epi64(x, y), half), 15);
    // The NaNs 0x7FFF and 0xFFFF must not wrap round.
    return U32(
        _mm256_permute4x64_epi64(_mm256_max_epu16(high, _mm256_adds_epi16(high, carry)), 0xD8));
  }
  CLIFFLESS_INLINE static U32 pack_bytes(const I32 (&v)[4]) {
    const __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32(__m256i(v[0]), __m256i(v[1])),
                                             _mm256_packs_epi32(__m256i(v[2]), __m256i(v[3])));
    return U32(_mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }

  /// For Convert: whether any lane of a comparison is true.
  CLIFFLESS_INLINE static bool any(I32 mask) { return _mm256_movemask_epi8(__m256i(mask)) != 0; }

  /// For Recode: the entry at each index's low four bits, or 0 if its top bit is set.
  CLIFFLESS_INLINE static U32 pick_bytes(const std::uint8_t (&table)[16], U8 indices) {
    return U32(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(table)), __m256i(indices)));
  }

  CLIFFLESS_INLINE static F64 half(F32 v, int which) {
    return _mm256_cvtps_pd(which == 0 ? _mm256_castps256_ps128(v) : _mm256_extractf128_ps(v, 1));
  }
  CLIFFLESS_INLINE static F32 join(F64 a, F64 b) {
    return _mm256_set_m128(_mm256_cvtpd_ps(b), _mm256_cvtpd_ps(a));
  }

  CLIFFLESS_INLINE static void transpose(F32 (&r)[kLanes]) { avx2::F32::transpose(r); }
  CLIFFLESS_INLINE static void transpose(F64 (&r)[kLanes / 2]) { avx2::F64::transpose(r); }

  static constexpr bool kNonTemporal = true;
  CLIFFLESS_INLINE static void store_non_temporal(void* p, U32 v) {
    _mm256_stream_si256(static_cast<__m256i*>(p), __m256i(v));
  }
  CLIFFLESS_INLINE static void fence() { _mm_sfence(); }
};

}  // namespace cliffless::cpu::avx2
