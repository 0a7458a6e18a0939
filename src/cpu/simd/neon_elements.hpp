// scalar_elements.hpp states the contract. Arm's cores stream long runs of stores by themselves.
#pragma once

#include "cpu/simd/neon.hpp"
#include "cpu/simd/scalar_elements.hpp"

namespace cliffless::cpu::neon {

struct Elements : scalar::Elements {
  /// For parts of vectors.
  using Dense = Layer;
  using F32 = float32x4_t;
  using F64 = float64x2_t;

  CLIFFLESS_INLINE static F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
  CLIFFLESS_INLINE static F64 fma(F64 a, F64 b, F64 c) { return vfmaq_f64(c, a, b); }
  CLIFFLESS_INLINE static F32 max(F32 a, F32 b) { return vmaxq_f32(a, b); }
  CLIFFLESS_INLINE static F64 max(F64 a, F64 b) { return vmaxq_f64(a, b); }
  CLIFFLESS_INLINE static F32 min(F32 a, F32 b) { return vminq_f32(a, b); }
  CLIFFLESS_INLINE static F64 min(F64 a, F64 b) { return vminq_f64(a, b); }

  template <class Half>
  CLIFFLESS_INLINE static F32 load(const Half* p) {
    return neon::F32::load(p);
  }
  CLIFFLESS_INLINE static void store(Float16* p, F32 v) { neon::F32::store(p, v); }
  CLIFFLESS_INLINE static U32 load_bytes(const void* p) {
    return U32(vshll_n_u8(read_as<uint8x8_t>(p), 8));
  }
  CLIFFLESS_INLINE static I32 load_signed_bytes(const void* p) {
    return I32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(read_as<std::uint32_t>(p))))));
  }

  CLIFFLESS_INLINE static U32 pack_f16(F32 a, F32 b) {
    return U32(vcvt_high_f16_f32(vcvt_f16_f32(a), b));
  }
  CLIFFLESS_INLINE static U32 pack_halves(U32 a, U32 b) {
    return U32(vuzp1q_u16(uint16x8_t(a), uint16x8_t(b)));
  }
  CLIFFLESS_INLINE static U32 pack_bytes(const I32 (&v)[4]) {
    const int16x8_t low = vqmovn_high_s32(vqmovn_s32(int32x4_t(v[0])), int32x4_t(v[1]));
    const int16x8_t high = vqmovn_high_s32(vqmovn_s32(int32x4_t(v[2])), int32x4_t(v[3]));
    return U32(vqmovn_high_s16(vqmovn_s16(low), high));
  }

  CLIFFLESS_INLINE static F64 half(F32 v, int which) {
    return which == 0 ? vcvt_f64_f32(vget_low_f32(v)) : vcvt_high_f64_f32(v);
  }
  CLIFFLESS_INLINE static F32 join(F64 a, F64 b) { return vcvt_high_f32_f64(vcvt_f32_f64(a), b); }

  CLIFFLESS_INLINE static void transpose(F32 (&r)[kLanes]) { neon::F32::transpose(r); }
  CLIFFLESS_INLINE static void transpose(F64 (&r)[kLanes / 2]) { neon::F64::transpose(r); }
};

}  // namespace cliffless::cpu::neon
