// The vector layer for AVX-512 F, BW, DQ and VL. scalar.hpp states the contract.
#pragma once

// The tests define this to a header that emulates the intrinsics.
#if defined(CLIFFLESS_AVX512_EMULATION)
#include CLIFFLESS_AVX512_EMULATION
#else
// g++ 12 takes the intrinsics' own undefined operands for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include "core/arithmetic.hpp"
#include "core/scalar.hpp"

namespace cliffless::cpu::avx512 {

CLIFFLESS_INLINE __mmask16 first_lanes(int count) {
  return static_cast<__mmask16>((1U << count) - 1);
}

/// Transposes four vectors as a 4x4 matrix of 128-bit blocks.
CLIFFLESS_INLINE void transpose_blocks(__m512& a, __m512& b, __m512& c, __m512& d) {
  const __m512 ab_even = _mm512_shuffle_f32x4(a, b, 0x88);
  const __m512 ab_odd = _mm512_shuffle_f32x4(a, b, 0xDD);
  const __m512 cd_even = _mm512_shuffle_f32x4(c, d, 0x88);
  const __m512 cd_odd = _mm512_shuffle_f32x4(c, d, 0xDD);
  a = _mm512_shuffle_f32x4(ab_even, cd_even, 0x88);
  b = _mm512_shuffle_f32x4(ab_odd, cd_odd, 0x88);
  c = _mm512_shuffle_f32x4(ab_even, cd_even, 0xDD);
  d = _mm512_shuffle_f32x4(ab_odd, cd_odd, 0xDD);
}

/// Transposes four vectors as 4x4 matrices within each 128-bit block.
CLIFFLESS_INLINE void transpose_in_blocks(const __m512* from, __m512* to) {
  const __m512 a = _mm512_unpacklo_ps(from[0], from[1]);
  const __m512 b = _mm512_unpackhi_ps(from[0], from[1]);
  const __m512 c = _mm512_unpacklo_ps(from[2], from[3]);
  const __m512 d = _mm512_unpackhi_ps(from[2], from[3]);
  to[0] = _mm512_shuffle_ps(a, c, 0x44);
  to[1] = _mm512_shuffle_ps(a, c, 0xEE);
  to[2] = _mm512_shuffle_ps(b, d, 0x44);
  to[3] = _mm512_shuffle_ps(b, d, 0xEE);
}

/// Four columns of 32-bit words from 16 rows, `stride` bytes apart.
CLIFFLESS_INLINE void gather_columns(const std::byte* first, Index stride, __m512 (&columns)[4]) {
  CLIFFLESS_UNROLL
  for (int i = 0; i < 4; ++i, first += stride) {
    columns[i] = _mm512_castps128_ps512(read_as<__m128>(first));
    columns[i] = _mm512_insertf32x4(columns[i], read_as<__m128>(first + 4 * stride), 1);
    columns[i] = _mm512_insertf32x4(columns[i], read_as<__m128>(first + 8 * stride), 2);
    columns[i] = _mm512_insertf32x4(columns[i], read_as<__m128>(first + 12 * stride), 3);
  }
  transpose_in_blocks(columns, columns);
}

struct F32 {
  using Scalar = float;
  using Reg = __m512;
  static constexpr int kLanes = 16;

  CLIFFLESS_INLINE static Reg splat(float x) { return _mm512_set1_ps(x); }

  CLIFFLESS_INLINE static Reg load(const float* p) { return _mm512_loadu_ps(p); }
  CLIFFLESS_INLINE static Reg load_first(const float* p, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), p);
  }
  template <class Half>
  CLIFFLESS_INLINE static Reg load(const Half* p) {
    return widen(read_as<__m256i>(p), Half{});
  }
  template <class Half>
  CLIFFLESS_INLINE static Reg load_first(const Half* p, int count) {
    return widen(_mm256_maskz_loadu_epi16(first_lanes(count), p), Half{});
  }

  /// For Edge: four columns of kLanes rows.
  CLIFFLESS_INLINE static void load_columns(const float* first, Index stride, Reg (&columns)[4]) {
    gather_columns(reinterpret_cast<const std::byte*>(first), stride * Index{sizeof(float)},
                   columns);
  }

  CLIFFLESS_INLINE static void store(float* p, Reg v) { _mm512_storeu_ps(p, v); }
  CLIFFLESS_INLINE static void store_first(float* p, Reg v, int count) {
    _mm512_mask_storeu_ps(p, first_lanes(count), v);
  }
  template <class Half>
  CLIFFLESS_INLINE static void store(Half* p, Reg v) {
    write_as(p, narrow(v, Half{}));
  }
  template <class Half>
  CLIFFLESS_INLINE static void store_first(Half* p, Reg v, int count) {
    _mm256_mask_storeu_epi16(p, first_lanes(count), narrow(v, Half{}));
  }

  CLIFFLESS_INLINE static Reg add(Reg a, Reg b) { return _mm512_add_ps(a, b); }
  CLIFFLESS_INLINE static Reg mul(Reg a, Reg b) { return _mm512_mul_ps(a, b); }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return _mm512_fmadd_ps(a, b, c); }
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int /*slot*/) {
#if defined(CLIFFLESS_AVX512_EMULATION)
    return fma(a, b, sum);
#else
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
  }

  CLIFFLESS_INLINE static void sum4(const Reg (&v)[4], float (&sums)[4]) {
    const auto halves = [](Reg a, Reg b) CLIFFLESS_LAMBDA {
      return add(_mm512_shuffle_f32x4(a, b, 0x44), _mm512_shuffle_f32x4(a, b, 0xEE));
    };
    const Reg even = halves(v[0], v[2]);
    const Reg odd = halves(v[1], v[3]);
    Reg all = add(_mm512_shuffle_ps(even, odd, 0x88), _mm512_shuffle_ps(even, odd, 0xDD));
    all = add(all, _mm512_shuffle_ps(all, all, 0xB1));
    all = add(all, _mm512_shuffle_f32x4(all, all, 0xB1));
    const __m512i places = _mm512_set4_epi32(10, 8, 2, 0);
    _mm_storeu_ps(sums, _mm512_castps512_ps128(_mm512_permutexvar_ps(places, all)));
  }

  CLIFFLESS_INLINE static void transpose(Reg (&r)[kLanes]) {
    CLIFFLESS_UNROLL
    for (int i = 0; i < kLanes; i += 4) transpose_in_blocks(r + i, r + i);
    CLIFFLESS_UNROLL
    for (int i = 0; i < 4; ++i) transpose_blocks(r[i], r[i + 4], r[i + 8], r[i + 12]);
  }

 private:
  CLIFFLESS_INLINE static Reg widen(__m256i v, Float16 /*from*/) { return _mm512_cvtph_ps(v); }
  CLIFFLESS_INLINE static Reg widen(__m256i v, BFloat16 /*from*/) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(v), 16));
  }

  CLIFFLESS_INLINE static __m256i narrow(Reg v, Float16 /*to*/) {
    return _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
  }
  CLIFFLESS_INLINE static __m256i narrow(Reg v, BFloat16 /*to*/) {
    const __m512i bits = _mm512_castps_si512(v);
    const __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    const __m512i up = _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7FFF)), odd);
    const __m512i rounded = _mm512_mask_or_epi32(up, _mm512_cmp_ps_mask(v, v, _CMP_UNORD_Q), bits,
                                                 _mm512_set1_epi32(0x400000));
    return _mm512_cvtepi32_epi16(_mm512_srli_epi32(rounded, 16));
  }
};

struct F64 {
  using Scalar = double;
  using Reg = __m512d;
  static constexpr int kLanes = 8;

  CLIFFLESS_INLINE static Reg splat(double x) { return _mm512_set1_pd(x); }
  CLIFFLESS_INLINE static Reg load(const double* p) { return _mm512_loadu_pd(p); }
  CLIFFLESS_INLINE static Reg load_first(const double* p, int count) {
    return _mm512_maskz_loadu_pd(static_cast<__mmask8>(first_lanes(count)), p);
  }
  CLIFFLESS_INLINE static void store(double* p, Reg v) { _mm512_storeu_pd(p, v); }
  CLIFFLESS_INLINE static void store_first(double* p, Reg v, int count) {
    _mm512_mask_storeu_pd(p, static_cast<__mmask8>(first_lanes(count)), v);
  }
  CLIFFLESS_INLINE static Reg widen_low(F32::Reg v) {
    return _mm512_cvtps_pd(_mm512_castps512_ps256(v));
  }

  CLIFFLESS_INLINE static Reg add(Reg a, Reg b) { return _mm512_add_pd(a, b); }
  CLIFFLESS_INLINE static Reg mul(Reg a, Reg b) { return _mm512_mul_pd(a, b); }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return _mm512_fmadd_pd(a, b, c); }
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int /*slot*/) {
#if defined(CLIFFLESS_AVX512_EMULATION)
    return fma(a, b, sum);
#else
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
  }

  CLIFFLESS_INLINE static void sum4(const Reg (&v)[4], double (&sums)[4]) {
    const auto halves = [](Reg a, Reg b) CLIFFLESS_LAMBDA {
      return add(_mm512_shuffle_f64x2(a, b, 0x44), _mm512_shuffle_f64x2(a, b, 0xEE));
    };
    const Reg even = halves(v[0], v[2]);
    const Reg odd = halves(v[1], v[3]);
    Reg all = add(_mm512_unpacklo_pd(even, odd), _mm512_unpackhi_pd(even, odd));
    all = add(_mm512_shuffle_f64x2(all, all, 0x08), _mm512_shuffle_f64x2(all, all, 0x0D));
    _mm256_storeu_pd(sums, _mm512_castpd512_pd256(all));
  }

  CLIFFLESS_INLINE static void transpose(Reg (&r)[kLanes]) {
    __m512 t[kLanes];
    CLIFFLESS_UNROLL
    for (int i = 0; i < kLanes; i += 2) {
      t[i] = _mm512_castpd_ps(_mm512_unpacklo_pd(r[i], r[i + 1]));
      t[i + 1] = _mm512_castpd_ps(_mm512_unpackhi_pd(r[i], r[i + 1]));
    }
    transpose_blocks(t[0], t[2], t[4], t[6]);
    transpose_blocks(t[1], t[3], t[5], t[7]);
    CLIFFLESS_UNROLL
    for (int i = 0; i < kLanes; ++i) r[i] = _mm512_castps_pd(t[i]);
  }
};

struct Layer {
  using F32 = avx512::F32;
  using F64 = avx512::F64;
  static constexpr int kRegisters = 32;
  static constexpr bool kFused = true;
  static constexpr bool kPrefetches = true;
  // Tall and narrow, since B is the operand that comes from L2.
  static constexpr int kGemmMr = 12;
  static constexpr int kGemmVectors = 2;
  static constexpr int kPackedMr = 8;
  static constexpr int kPackedVectors = 3;
  static constexpr int kGemvMr = 8;
  static constexpr int kGemvVectors = 2;
  static constexpr int kDotMr = 6;
};

}  // namespace cliffless::cpu::avx512
