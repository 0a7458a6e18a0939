// The vector layer for AVX2 with FMA and F16C. scalar.hpp states the contract.
#pragma once

#include <immintrin.h>

#include "core/arithmetic.hpp"
#include "cpu/simd/partial.hpp"

namespace cliffless::cpu::avx2 {

/// Selects the first `count` 32-bit lanes.
CLIFFLESS_INLINE __m256i first_lanes(int count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

CLIFFLESS_INLINE __m128i load_16_bytes(const void* p) {
  return _mm_loadu_si128(static_cast<const __m128i_u*>(p));
}

/// Stores 2 to 32 bytes as two pieces that overlap: a masked store takes tens of cycles on AMD's
/// cores. From 16 bytes on, they are whole words.
CLIFFLESS_INLINE void store_bytes(void* to, __m256i v, int bytes) {
  auto* end = static_cast<std::byte*>(to) + bytes;
  const __m128i low = _mm256_castsi256_si128(v);
  static constexpr std::int8_t kBytes[32] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  static constexpr std::int32_t kWords[12] = {0, 1, 2, 3, 4, 5, 6, 7};
  const auto from_byte = [&](int first) CLIFFLESS_LAMBDA {
    return _mm_shuffle_epi8(low, load_16_bytes(kBytes + first));
  };
  if (bytes >= 16) {
    const auto last = read_as<__m256i>(reinterpret_cast<const std::byte*>(kWords) + bytes - 16);
    write_as(to, low);
    write_as(end - 16, _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(v, last)));
  } else if (bytes >= 8) {
    _mm_storeu_si64(to, low);
    _mm_storeu_si64(end - 8, from_byte(bytes - 8));
  } else if (bytes >= 4) {
    write_as(to, _mm_cvtsi128_si32(low));
    write_as(end - 4, _mm_cvtsi128_si32(from_byte(bytes - 4)));
  } else {
    write_as(to, static_cast<std::uint16_t>(_mm_cvtsi128_si32(low)));
  }
}

// A tile fills all 16 registers, and g++ finds an assignment without copies or spills only if it
// is told one: sum number `slot` lives in ymm(4 + slot).
#define CLIFFLESS_FMA_IN(instruction, number)                              \
  if (slot + 4 == (number)) {                                              \
    register Reg held asm("ymm" #number) = sum;                            \
    asm volatile(instruction " %2, %1, %0" : "+x"(held) : "x"(a), "x"(b)); \
    return held;                                                           \
  }
// clang-format off
#define CLIFFLESS_FMA_IN_SLOT(op)                                             \
  CLIFFLESS_FMA_IN(op, 4)  CLIFFLESS_FMA_IN(op, 5)  CLIFFLESS_FMA_IN(op, 6)   \
  CLIFFLESS_FMA_IN(op, 7)  CLIFFLESS_FMA_IN(op, 8)  CLIFFLESS_FMA_IN(op, 9)   \
  CLIFFLESS_FMA_IN(op, 10) CLIFFLESS_FMA_IN(op, 11) CLIFFLESS_FMA_IN(op, 12)  \
  CLIFFLESS_FMA_IN(op, 13) CLIFFLESS_FMA_IN(op, 14) CLIFFLESS_FMA_IN(op, 15)  \
  return fma(a, b, sum)
// clang-format on

/// Transposes four vectors as 4x4 matrices within each 128-bit block.
CLIFFLESS_INLINE void transpose_in_blocks(const __m256* from, __m256* to) {
  const __m256 a = _mm256_unpacklo_ps(from[0], from[1]);
  const __m256 b = _mm256_unpackhi_ps(from[0], from[1]);
  const __m256 c = _mm256_unpacklo_ps(from[2], from[3]);
  const __m256 d = _mm256_unpackhi_ps(from[2], from[3]);
  to[0] = _mm256_shuffle_ps(a, c, 0x44);
  to[1] = _mm256_shuffle_ps(a, c, 0xEE);
  to[2] = _mm256_shuffle_ps(b, d, 0x44);
  to[3] = _mm256_shuffle_ps(b, d, 0xEE);
}

/// Four columns of 32-bit words from 8 rows, `stride` bytes apart.
CLIFFLESS_INLINE void gather_columns(const std::byte* first, Index stride, __m256 (&columns)[4]) {
  CLIFFLESS_UNROLL
  for (int i = 0; i < 4; ++i, first += stride) {
    columns[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(read_as<__m128>(first)),
                                      read_as<__m128>(first + 4 * stride), 1);
  }
  transpose_in_blocks(columns, columns);
}

struct F32 {
  using Scalar = float;
  using Reg = __m256;
  static constexpr int kLanes = 8;

  CLIFFLESS_INLINE static Reg splat(float x) { return _mm256_set1_ps(x); }

  CLIFFLESS_INLINE static Reg load(const float* p) { return _mm256_loadu_ps(p); }
  CLIFFLESS_INLINE static Reg load_first(const float* p, int count) {
    return _mm256_maskload_ps(p, first_lanes(count));
  }
  template <class Half>
  CLIFFLESS_INLINE static Reg load(const Half* p) {
    return widen(load_16_bytes(p), Half{});
  }
  template <class Half>
  CLIFFLESS_INLINE static Reg load_first(const Half* p, int count) {
    const Words words = read_partial(p, 2 * count);
    return widen(
        _mm_set_epi64x(static_cast<long long>(words.high), static_cast<long long>(words.low)),
        Half{});
  }

  /// For Edge: four columns of kLanes rows.
  CLIFFLESS_INLINE static void load_columns(const float* first, Index stride, Reg (&columns)[4]) {
    gather_columns(reinterpret_cast<const std::byte*>(first), stride * Index{sizeof(float)},
                   columns);
  }

  /// For Gemv: one of two vectors whose inner halves are exchanged. It is one instruction.
  CLIFFLESS_INLINE static Reg load_crossed(const BFloat16* p, int which) {
    const __m256i both = read_as<__m256i>(p);
    return _mm256_castsi256_ps(which == 0 ? _mm256_unpacklo_epi16(__m256i{}, both)
                                          : _mm256_unpackhi_epi16(__m256i{}, both));
  }
  /// Exchanges those halves, and gives one of the vectors.
  CLIFFLESS_INLINE static Reg cross(Reg a, Reg b, int which) {
    return which == 0 ? _mm256_permute2f128_ps(a, b, 0x20) : _mm256_permute2f128_ps(a, b, 0x31);
  }

  CLIFFLESS_INLINE static void store(float* p, Reg v) { _mm256_storeu_ps(p, v); }
  CLIFFLESS_INLINE static void store_first(float* p, Reg v, int count) {
    store_bytes(p, _mm256_castps_si256(v), 4 * count);
  }
  template <class Half>
  CLIFFLESS_INLINE static void store(Half* p, Reg v) {
    write_as(p, narrow(v, Half{}));
  }
  template <class Half>
  CLIFFLESS_INLINE static void store_first(Half* p, Reg v, int count) {
    store_bytes(p, _mm256_castsi128_si256(narrow(v, Half{})), 2 * count);
  }

  CLIFFLESS_INLINE static Reg add(Reg a, Reg b) { return _mm256_add_ps(a, b); }
  CLIFFLESS_INLINE static Reg mul(Reg a, Reg b) { return _mm256_mul_ps(a, b); }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return _mm256_fmadd_ps(a, b, c); }
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int slot) {
    CLIFFLESS_FMA_IN_SLOT("vfmadd231ps");
  }

  CLIFFLESS_INLINE static void sum4(const Reg (&v)[4], float (&sums)[4]) {
    const auto pairs = [](Reg a, Reg b) CLIFFLESS_LAMBDA {
      return add(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xDD));
    };
    const Reg all = pairs(pairs(v[0], v[1]), pairs(v[2], v[3]));
    _mm_storeu_ps(sums, _mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps(all, 1)));
  }

  /// For Dot::alternate, of which g++ makes six operations.
  template <int kFirst>
  CLIFFLESS_INLINE static Reg alternate(Reg a, Reg b) {
    return _mm256_shuffle_ps(_mm256_insertf128_ps(a, _mm256_castps256_ps128(b), 1),
                             _mm256_permute2f128_ps(a, b, 0x31), kFirst == 0 ? 0x88 : 0xDD);
  }

  CLIFFLESS_INLINE static void transpose(Reg (&r)[kLanes]) {
    Reg t[kLanes];
    CLIFFLESS_UNROLL
    for (int i = 0; i < kLanes; i += 4) transpose_in_blocks(r + i, t + i);
    CLIFFLESS_UNROLL
    for (int i = 0; i < 4; ++i) {
      r[i] = _mm256_permute2f128_ps(t[i], t[i + 4], 0x20);
      r[i + 4] = _mm256_permute2f128_ps(t[i], t[i + 4], 0x31);
    }
  }

 private:
  CLIFFLESS_INLINE static Reg widen(__m128i v, Float16 /*from*/) { return _mm256_cvtph_ps(v); }
  CLIFFLESS_INLINE static Reg widen(__m128i v, BFloat16 /*from*/) {
    // The load unit does the broadcast, which leaves one shuffle in place of a widen and a shift.
    const __m256i spread = _mm256_setr_epi32(0x0100FFFF, 0x0302FFFF, 0x0504FFFF, 0x0706FFFF,
                                             0x0908FFFF, 0x0B0AFFFF, 0x0D0CFFFF, 0x0F0EFFFF);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(v), spread));
  }

  CLIFFLESS_INLINE static __m128i narrow(Reg v, Float16 /*to*/) {
    return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
  }
  CLIFFLESS_INLINE static __m128i narrow(Reg v, BFloat16 /*to*/) {
    const __m256i bits = _mm256_castps_si256(v);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    const __m256i up = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), odd);
    const __m256i quiet = _mm256_or_si256(bits, _mm256_set1_epi32(0x400000));
    const __m256i nan = _mm256_castps_si256(_mm256_cmp_ps(v, v, _CMP_UNORD_Q));
    const __m256i top = _mm256_srli_epi32(_mm256_blendv_epi8(up, quiet, nan), 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(top), _mm256_extracti128_si256(top, 1));
  }
};

struct F64 {
  using Scalar = double;
  using Reg = __m256d;
  static constexpr int kLanes = 4;

  CLIFFLESS_INLINE static Reg splat(double x) { return _mm256_set1_pd(x); }
  CLIFFLESS_INLINE static Reg load(const double* p) { return _mm256_loadu_pd(p); }
  CLIFFLESS_INLINE static Reg load_first(const double* p, int count) {
    return _mm256_maskload_pd(p, first_lanes(2 * count));
  }
  CLIFFLESS_INLINE static void store(double* p, Reg v) { _mm256_storeu_pd(p, v); }
  CLIFFLESS_INLINE static void store_first(double* p, Reg v, int count) {
    store_bytes(p, _mm256_castpd_si256(v), 8 * count);
  }
  CLIFFLESS_INLINE static Reg widen_low(F32::Reg v) {
    return _mm256_cvtps_pd(_mm256_castps256_ps128(v));
  }

  CLIFFLESS_INLINE static Reg add(Reg a, Reg b) { return _mm256_add_pd(a, b); }
  CLIFFLESS_INLINE static Reg mul(Reg a, Reg b) { return _mm256_mul_pd(a, b); }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return _mm256_fmadd_pd(a, b, c); }
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int slot) {
    CLIFFLESS_FMA_IN_SLOT("vfmadd231pd");
  }

  CLIFFLESS_INLINE static void sum4(const Reg (&v)[4], double (&sums)[4]) {
    const Reg low = add(_mm256_unpacklo_pd(v[0], v[1]), _mm256_unpackhi_pd(v[0], v[1]));
    const Reg high = add(_mm256_unpacklo_pd(v[2], v[3]), _mm256_unpackhi_pd(v[2], v[3]));
    store(sums,
          add(_mm256_permute2f128_pd(low, high, 0x20), _mm256_permute2f128_pd(low, high, 0x31)));
  }

  CLIFFLESS_INLINE static void transpose(Reg (&r)[kLanes]) {
    const Reg a = _mm256_unpacklo_pd(r[0], r[1]);
    const Reg b = _mm256_unpackhi_pd(r[0], r[1]);
    const Reg c = _mm256_unpacklo_pd(r[2], r[3]);
    const Reg d = _mm256_unpackhi_pd(r[2], r[3]);
    r[0] = _mm256_permute2f128_pd(a, c, 0x20);
    r[1] = _mm256_permute2f128_pd(b, d, 0x20);
    r[2] = _mm256_permute2f128_pd(a, c, 0x31);
    r[3] = _mm256_permute2f128_pd(b, d, 0x31);
  }
};

#undef CLIFFLESS_FMA_IN_SLOT
#undef CLIFFLESS_FMA_IN

struct Layer {
  using F32 = avx2::F32;
  using F64 = avx2::F64;
  static constexpr int kRegisters = 16;
  static constexpr bool kFused = true;
  static constexpr bool kPrefetches = false;
  static constexpr int kGemmMr = 6;
  static constexpr int kGemmVectors = 2;
  static constexpr int kPackedMr = 4;
  static constexpr int kPackedVectors = 3;
  static constexpr int kGemvMr = 6;
  static constexpr int kGemvVectors = 2;
  static constexpr int kDotMr = 4;
};

}  // namespace cliffless::cpu::avx2
