// AVX512-BF16: dot products of bf16 pairs, and rounding to bf16. Both flush subnormals.
#pragma once

#include "cpu/simd/avx512_elements.hpp"

namespace cliffless::cpu::avx512 {

struct ElementsWithBf16 : Elements {
  /// For Rounding::to_bf16, where neither has a subnormal. It makes NaNs quiet.
  CLIFFLESS_INLINE static U32 round_normals(F32 a, F32 b) { return U32(_mm512_cvtne2ps_pbh(b, a)); }
  CLIFFLESS_INLINE static bool has_subnormal(F32 a, F32 b) {
    constexpr int kSubnormal = 0x20;
    return _mm512_kortestz(_mm512_fpclass_ps_mask(a, kSubnormal),
                           _mm512_fpclass_ps_mask(b, kSubnormal)) == 0;
  }
};

/// Its operands are words in the layout `pairs`, which move about as floats.
struct F32WithBf16 : F32 {
  static constexpr int kKr = 2;

  /// Two FMAs, that of the high halves first.
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int /*slot*/) {
#if defined(CLIFFLESS_AVX512_EMULATION)
    return emulation::dot_bf16(sum, a, b);
#else
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
  }
};

struct LayerWithBf16 : Layer {
  using F32 = F32WithBf16;
  using U32 = Elements::U32;
  using U16 [[gnu::vector_size(64)]] = std::uint16_t;

  /// 32 elements, or the first `count` and then zeros.
  CLIFFLESS_INLINE static U32 load_up_to(const BFloat16* p, Index count) {
    if (count == 16) return U32(_mm512_zextsi256_si512(read_as<__m256i>(p)));
    return count >= 32 ? read_as<U32>(p) : U32(_mm512_maskz_loadu_epi16((1U << count) - 1, p));
  }
  CLIFFLESS_INLINE static U32 round(F32::Reg a, F32::Reg b) {
    return ElementsWithBf16::round_normals(a, b);
  }
  /// Words from the first or the last 16 elements of each, with that of `high` as the high half.
  CLIFFLESS_INLINE static U32 interleave(U32 high, U32 low, bool last) {
    const U32 each = U32(Elements::kEachLane) + (last ? 16U : 0U);
    return U32(
        _mm512_permutex2var_epi16(__m512i(low), __m512i((each + 32) << 16 | each), __m512i(high)));
  }
};

}  // namespace cliffless::cpu::avx512
