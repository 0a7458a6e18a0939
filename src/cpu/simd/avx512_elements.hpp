// scalar_elements.hpp states the contract.
#pragma once

#include "cpu/simd/avx512.hpp"

namespace cliffless::cpu::avx512 {

struct Elements {
  static constexpr int kLanes = 16;
  /// For parts of vectors.
  using Dense = Layer;
  using F32 [[gnu::vector_size(64)]] = float;
  using F64 [[gnu::vector_size(64)]] = double;
  using U32 [[gnu::vector_size(64)]] = std::uint32_t;
  using I32 [[gnu::vector_size(64)]] = std::int32_t;
  using U8 [[gnu::vector_size(64)]] = std::uint8_t;
  using U64 [[gnu::vector_size(64)]] = std::uint64_t;

  CLIFFLESS_INLINE static F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
  CLIFFLESS_INLINE static F64 fma(F64 a, F64 b, F64 c) { return _mm512_fmadd_pd(a, b, c); }
  CLIFFLESS_INLINE static F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
  CLIFFLESS_INLINE static F64 max(F64 a, F64 b) { return _mm512_max_pd(a, b); }
  CLIFFLESS_INLINE static F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }
  CLIFFLESS_INLINE static F64 min(F64 a, F64 b) { return _mm512_min_pd(a, b); }

  template <class Half>
  CLIFFLESS_INLINE static F32 load(const Half* p) {
    return avx512::F32::load(p);
  }
  CLIFFLESS_INLINE static void store(Float16* p, F32 v) { avx512::F32::store(p, v); }
  CLIFFLESS_INLINE static void store_halves(void* low, void* high, U32 v) {
    write_as(low, _mm512_castsi512_si256(__m512i(v)));
    write_as(high, _mm512_extracti64x4_epi64(__m512i(v), 1));
  }
  CLIFFLESS_INLINE static U32 load_bytes(const void* p) {
    return U32(_mm512_cvtepu8_epi16(read_as<__m256i>(p))) << 8;
  }
  CLIFFLESS_INLINE static I32 load_signed_bytes(const void* p) {
    return I32(_mm512_cvtepi8_epi32(read_as<__m128i>(p)));
  }

  CLIFFLESS_INLINE static U32 pack_f16(F32 a, F32 b) {
    return U32(concatenate(_mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT),
                           _mm512_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT)));
  }
  CLIFFLESS_INLINE static U32 pack_halves(U32 a, U32 b) {
    return U32(_mm512_permutexvar_epi64(__m512i(U64{0, 2, 4, 6, 1, 3, 5, 7}),
                                        _mm512_packus_epi32(__m512i(a), __m512i(b))));
  }
  /// For Rounding::to_bf16. In 16-bit lanes it is half the work.
  CLIFFLESS_INLINE static U32 pack_bf16(F32 a, F32 b) {
    const __m512i apart =
        _mm512_broadcast_i32x4(_mm_set_epi64x(0x0F0E0B0A07060302, 0x0D0C090805040100));
    const __m512i x = _mm512_shuffle_epi8(__m512i(a), apart);
    const __m512i y = _mm512_shuffle_epi8(__m512i(b), apart);
    const __m512i high = _mm512_unpackhi_epi64(x, y);
    const auto low = __m512i(U32(_mm512_unpacklo_epi64(x, y)) | (U32(high) & 0x00010001U));
    const __m512i up = _mm512_mask_adds_epi16(
        high, _mm512_cmpgt_epu16_mask(low, _mm512_set1_epi16(-0x8000)), high, _mm512_set1_epi16(1));
    // The NaNs 0x7FFF and 0xFFFF must not wrap round.
    return U32(
        _mm512_permutexvar_epi64(__m512i(U64{0, 2, 4, 6, 1, 3, 5, 7}), _mm512_max_epu16(high, up)));
  }
  CLIFFLESS_INLINE static U32 pack_bytes(const I32 (&v)[4]) {
    const __m512i mixed = _mm512_packs_epi16(_mm512_packs_epi32(__m512i(v[0]), __m512i(v[1])),
                                             _mm512_packs_epi32(__m512i(v[2]), __m512i(v[3])));
    const U32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return U32(_mm512_permutexvar_epi32(__m512i(order), mixed));
  }

  /// For Recode: the entry at each index's low four bits, or 0 if its top bit is set.
  CLIFFLESS_INLINE static U32 pick_bytes(const std::uint8_t (&table)[16], U8 indices) {
    return U32(
        _mm512_shuffle_epi8(_mm512_broadcast_i32x4(read_as<__m128i>(table)), __m512i(indices)));
  }

  /// For transpose_short: the lanes of a and then b, by each index's low five bits.
  static constexpr I32 kEachLane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  CLIFFLESS_INLINE static F32 pick(F32 a, F32 b, I32 indices) {
    return _mm512_permutex2var_ps(a, __m512i(indices), b);
  }

  CLIFFLESS_INLINE static F64 half(F32 v, int which) {
    return avx512::F64::widen_low(which == 0 ? v : _mm512_shuffle_f32x4(v, v, 0xEE));
  }
  CLIFFLESS_INLINE static F32 join(F64 a, F64 b) {
    return F32(concatenate(__m256i(_mm512_cvtpd_ps(a)), __m256i(_mm512_cvtpd_ps(b))));
  }

  CLIFFLESS_INLINE static void transpose(F32 (&r)[kLanes]) { avx512::F32::transpose(r); }
  CLIFFLESS_INLINE static void transpose(F64 (&r)[kLanes / 2]) { avx512::F64::transpose(r); }

  static constexpr bool kNonTemporal = true;
  CLIFFLESS_INLINE static void store_non_temporal(void* p, U32 v) {
    _mm512_stream_si512(static_cast<__m512i*>(p), __m512i(v));
  }
  CLIFFLESS_INLINE static void fence() { _mm_sfence(); }

 private:
  CLIFFLESS_INLINE static __m512i concatenate(__m256i low, __m256i high) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
  }
};

}  // namespace cliffless::cpu::avx512
