// Arm's matrix instructions, whose register of sums is a square of two rows and two columns.
#pragma once

#include "cpu/simd/neon_bytes.hpp"
#include "cpu/simd/neon_elements.hpp"

namespace cliffless::cpu::neon {

/// The low (0) or high (1) half of each. So it makes a row of two squares.
CLIFFLESS_INLINE float32x4_t halves(float32x4_t a, float32x4_t b, Index which) {
  return float32x4_t(which == 0 ? vzip1q_u64(uint64x2_t(a), uint64x2_t(b))
                                : vzip2q_u64(uint64x2_t(a), uint64x2_t(b)));
}

/// Instruction::probe for what `multiply` adds to a register.
template <class Multiply>
CLIFFLESS_INLINE float probe_squares(Index count, float seed, Multiply multiply) {
  constexpr int kChains = 24;
  const float32x4_t x = vdupq_n_f32(seed);
  float32x4_t sums[kChains] = {};
  for (; count > 0; count -= kChains) {
    CLIFFLESS_UNROLL
    for (float32x4_t& sum : sums) {
      sum = multiply(sum, x);
      asm volatile("" : "+w"(sum));
    }
  }
  return sums[0][0];
}

#if defined(__ARM_FEATURE_MATMUL_INT8)
struct LayerWithI8mm : LayerWithDot {
  static float probe(Index count, float seed) {
    return probe_squares(count, seed, [](float32x4_t sum, float32x4_t x) CLIFFLESS_LAMBDA {
      return float32x4_t(vmmlaq_s32(int32x4_t(sum), int8x16_t(x), int8x16_t(x)));
    });
  }
};
#endif

#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
struct ElementsWithBf16 : Elements {
  CLIFFLESS_INLINE static U32 pack_bf16(F32 a, F32 b) {
    return U32(vreinterpretq_u32_bf16(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(a), b)));
  }
};

/// avx512::LayerWithBf16 states the contract of its packing.
struct LayerWithBf16 : Layer {
  using U32 = Lanes<4>::U32;
  using U16 = uint16x8_t;

  /// Two rows of four terms, times two such columns. It rounds to odd, and flushes subnormals.
  CLIFFLESS_INLINE static F32::Reg multiply_squares(F32::Reg rows, F32::Reg columns,
                                                    F32::Reg sums) {
    // With the intrinsic, g++ 12 moves the sums from register to register.
    asm("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(rows), "w"(columns));
    return sums;
  }
  static float probe(Index count, float seed) {
    return probe_squares(count, seed, [](F32::Reg sum, F32::Reg x) CLIFFLESS_LAMBDA {
      return multiply_squares(x, x, sum);
    });
  }

  CLIFFLESS_INLINE static U32 load_up_to(const BFloat16* p, Index count) {
    return count >= 8 ? read_as<U32>(p) : U32(load_bytes(p, static_cast<int>(2 * count)));
  }
  CLIFFLESS_INLINE static U32 round(F32::Reg a, F32::Reg b) {
    return ElementsWithBf16::pack_bf16(a, b);
  }
  CLIFFLESS_INLINE static U32 interleave(U32 high, U32 low, bool last) {
    return U32(last ? vzip2q_u16(U16(low), U16(high)) : vzip1q_u16(U16(low), U16(high)));
  }
};
#endif

}  // namespace cliffless::cpu::neon
