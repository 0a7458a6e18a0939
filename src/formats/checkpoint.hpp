// The weights of safetensors checkpoints, with their scales beside them, and GGUF's 8-bit floats.
#pragma once

#include "formats/format.hpp"

namespace cliffless::formats {

/// 32 floats with 3 bits of mantissa, and no scale.
struct F8_E4M3 : Defaults {
  static constexpr DType kType = DType::f8_e4m3;
  static constexpr Layout kLayout{0, 8, 0, 0};
  static constexpr int kBits = 8;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int /*g*/, int i) {
    return b.word(i);
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int /*group*/) {
    return B::to_float((b.word(0) & 0U) + 1U);
  }
};

/// The same after an f32 scale.
struct FP8 : Defaults {
  static constexpr DType kType = DType::fp8;
  static constexpr Layout kLayout{0, 9, 0, 0};
  static constexpr int kBits = 8;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int /*g*/, int i) {
    return b.word(1 + i);
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int /*group*/) {
    return with_bits(B::to_float(b.word(0)), b.word(0));
  }
};

/// A word, and then nibbles as in Q4_0. The word is an f32 scale with the precision of an f16 or a
/// bf16, and has the code of zero in its spare low bits. So every product is exact.
struct INT4 : Defaults {
  static constexpr DType kType = DType::int4;
  static constexpr Layout kLayout{0, 5, 0, 0};
  static constexpr bool kHasMin = true;
  static constexpr std::uint32_t kScaleBits = 0xFFFFE000;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int /*g*/, int i) {
    return nibbles(b, 1, i);
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int /*group*/) {
    return with_bits(B::to_float(b.word(0)), b.word(0) & kScaleBits);
  }
  template <class B>
  CLIFFLESS_INLINE static auto min(const B& b, int group) {
    return scale(b, group) * B::to_float(b.word(0) & 31U);
  }
};

}  // namespace cliffless::formats
