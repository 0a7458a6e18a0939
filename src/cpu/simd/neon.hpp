// The vector layer for AArch64's NEON. scalar.hpp states the contract.
#pragma once

#include <arm_neon.h>

#include "cpu/simd/partial.hpp"

namespace cliffless::cpu::neon {

CLIFFLESS_INLINE uint64x2_t load_bytes(const void* p, int bytes) {
  const Words words = read_partial(p, bytes);
  return vcombine_u64(vcreate_u64(words.low), vcreate_u64(words.high));
}

CLIFFLESS_INLINE void store_bytes(void* p, uint64x2_t v, int bytes) {
  write_partial(p, {vgetq_lane_u64(v, 0), vgetq_lane_u64(v, 1)}, bytes);
}

struct F32 {
  using Scalar = float;
  using Reg = float32x4_t;
  static constexpr int kLanes = 4;

  CLIFFLESS_INLINE static Reg splat(float x) { return vdupq_n_f32(x); }

  CLIFFLESS_INLINE static Reg load(const float* p) { return read_as<Reg>(p); }
  CLIFFLESS_INLINE static Reg load_first(const float* p, int count) {
    return vreinterpretq_f32_u64(load_bytes(p, 4 * count));
  }
  template <class Half>
  CLIFFLESS_INLINE static Reg load(const Half* p) {
    return widen(read_as<uint16x4_t>(p), Half{});
  }
  template <class Half>
  CLIFFLESS_INLINE static Reg load_first(const Half* p, int count) {
    return widen(vcreate_u16(read_partial(p, 2 * count).low), Half{});
  }

  CLIFFLESS_INLINE static void store(float* p, Reg v) { write_as(p, v); }
  CLIFFLESS_INLINE static void store_first(float* p, Reg v, int count) {
    store_bytes(p, vreinterpretq_u64_f32(v), 4 * count);
  }
  template <class Half>
  CLIFFLESS_INLINE static void store(Half* p, Reg v) {
    write_as(p, narrow(v, Half{}));
  }
  template <class Half>
  CLIFFLESS_INLINE static void store_first(Half* p, Reg v, int count) {
    write_partial(p, {vget_lane_u64(vreinterpret_u64_u16(narrow(v, Half{})), 0), 0}, 2 * count);
  }

  CLIFFLESS_INLINE static Reg add(Reg a, Reg b) { return vaddq_f32(a, b); }
  CLIFFLESS_INLINE static Reg mul(Reg a, Reg b) { return vmulq_f32(a, b); }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return vfmaq_f32(c, a, b); }
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int /*slot*/) {
    return fma(a, b, sum);
  }

  CLIFFLESS_INLINE static void sum4(const Reg (&v)[4], float (&sums)[4]) {
    store(sums, vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3])));
  }

  CLIFFLESS_INLINE static void transpose(Reg (&r)[kLanes]) {
    const Reg a = vzip1q_f32(r[0], r[2]);
    const Reg b = vzip2q_f32(r[0], r[2]);
    const Reg c = vzip1q_f32(r[1], r[3]);
    const Reg d = vzip2q_f32(r[1], r[3]);
    r[0] = vzip1q_f32(a, c);
    r[1] = vzip2q_f32(a, c);
    r[2] = vzip1q_f32(b, d);
    r[3] = vzip2q_f32(b, d);
  }

 private:
  CLIFFLESS_INLINE static Reg widen(uint16x4_t v, Float16 /*from*/) {
    return vcvt_f32_f16(vreinterpret_f16_u16(v));
  }
  CLIFFLESS_INLINE static Reg widen(uint16x4_t v, BFloat16 /*from*/) {
    return vreinterpretq_f32_u32(vshll_n_u16(v, 16));
  }

  CLIFFLESS_INLINE static uint16x4_t narrow(Reg v, Float16 /*to*/) {
    return vreinterpret_u16_f16(vcvt_f16_f32(v));
  }
  CLIFFLESS_INLINE static uint16x4_t narrow(Reg v, BFloat16 /*to*/) {
    const uint32x4_t bits = vreinterpretq_u32_f32(v);
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    const uint32x4_t up = vaddq_u32(vaddq_u32(bits, vdupq_n_u32(0x7FFF)), odd);
    const uint32x4_t quiet = vorrq_u32(bits, vdupq_n_u32(0x400000));
    return vshrn_n_u32(vbslq_u32(vceqq_f32(v, v), up, quiet), 16);
  }
};

struct F64 {
  using Scalar = double;
  using Reg = float64x2_t;
  static constexpr int kLanes = 2;

  CLIFFLESS_INLINE static Reg splat(double x) { return vdupq_n_f64(x); }
  CLIFFLESS_INLINE static Reg load(const double* p) { return read_as<Reg>(p); }
  CLIFFLESS_INLINE static Reg load_first(const double* p, int count) {
    return count == kLanes ? load(p) : vcombine_f64(read_as<float64x1_t>(p), vdup_n_f64(0));
  }
  CLIFFLESS_INLINE static void store(double* p, Reg v) { write_as(p, v); }
  CLIFFLESS_INLINE static void store_first(double* p, Reg v, int count) {
    count == kLanes ? store(p, v) : write_as(p, vgetq_lane_f64(v, 0));
  }
  CLIFFLESS_INLINE static Reg widen_low(F32::Reg v) { return vcvt_f64_f32(vget_low_f32(v)); }

  CLIFFLESS_INLINE static Reg add(Reg a, Reg b) { return vaddq_f64(a, b); }
  CLIFFLESS_INLINE static Reg mul(Reg a, Reg b) { return vmulq_f64(a, b); }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return vfmaq_f64(c, a, b); }
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int /*slot*/) {
    return fma(a, b, sum);
  }

  CLIFFLESS_INLINE static void sum4(const Reg (&v)[4], double (&sums)[4]) {
    store(sums, vpaddq_f64(v[0], v[1]));
    store(sums + 2, vpaddq_f64(v[2], v[3]));
  }

  CLIFFLESS_INLINE static void transpose(Reg (&r)[kLanes]) {
    const Reg first = vzip1q_f64(r[0], r[1]);
    r[1] = vzip2q_f64(r[0], r[1]);
    r[0] = first;
  }
};

struct Layer {
  using F32 = neon::F32;
  using F64 = neon::F64;
  static constexpr int kRegisters = 32;
  static constexpr bool kFused = true;
  static constexpr bool kPrefetches = false;
  static constexpr int kGemmMr = 6;
  static constexpr int kGemmVectors = 4;
  static constexpr int kPackedMr = 8;
  static constexpr int kPackedVectors = 3;
  static constexpr int kGemvMr = 6;
  static constexpr int kGemvVectors = 4;
  static constexpr int kDotMr = 6;
};

}  // namespace cliffless::cpu::neon
