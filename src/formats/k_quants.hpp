// GGUF's K-quants: 256 codes, in groups whose scales are whole multiples of the block's unit.
#pragma once

#include "formats/format.hpp"

namespace cliffless::formats {

/// Words: 4 of scales and mins, 16 of codes.
struct Q2_K : Defaults {
  static constexpr DType kType = DType::q2_k;
  static constexpr Layout kLayout{0, 20, 80, 2};
  static constexpr int kGroup = 16;
  static constexpr int kBits = 2;
  static constexpr bool kHasMin = true;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return bytewise(b, 4 + g / 4 * 8 + i, g % 4 * 2, 2);
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int s) {
    return b.half(0) * B::to_float(field(b, 0, s, 0, 4));
  }
  template <class B>
  CLIFFLESS_INLINE static auto min(const B& b, int s) {
    return b.half(1) * B::to_float(field(b, 0, s, 4, 4));
  }
};

/// Words: 8 of high bits, 16 of low bits, 3 of scales.
struct Q3_K : Defaults {
  static constexpr DType kType = DType::q3_k;
  static constexpr Layout kLayout{0, 27, 108, 1};
  static constexpr int kGroup = 16;
  static constexpr int kZero = 4;
  static constexpr int kBits = 3;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return bytewise(b, 8 + g / 4 * 8 + i, g % 4 * 2, 2) | bytewise(b, i, g, 1, 2);
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int s) {
    const auto code = field(b, 24, s % 8, s / 8 * 4, 4) | field(b, 24, 8 + s % 4, s / 4 * 2, 2, 4);
    return b.half(0) * B::to_float(code - 32U);
  }
};

/// Words: 3 of 6-bit scales and mins, 32 of codes.
struct Q4_K : Defaults {
  static constexpr DType kType = DType::q4_k;
  static constexpr Layout kLayout{4, 35, 0, 2};
  static constexpr bool kHasMin = true;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return bytewise(b, 3 + g / 2 * 8 + i, g % 2 * 4, 4);
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int g) {
    return b.half(0) * six_bits(b, g, 0);
  }
  template <class B>
  CLIFFLESS_INLINE static auto min(const B& b, int g) {
    return b.half(1) * six_bits(b, g, 1);
  }

 private:
  template <class B>
  CLIFFLESS_INLINE static auto six_bits(const B& b, int g, int which) {
    if (g < 4) return B::to_float(field(b, which, g, 0, 6));
    return B::to_float(field(b, 2, g - 4, 4 * which, 4) | field(b, which, g - 4, 6, 2, 4));
  }
};

/// As Q4_K, with 8 words of high bits before the codes.
struct Q5_K : Q4_K {
  static constexpr DType kType = DType::q5_k;
  static constexpr Layout kLayout{4, 43, 0, 2};
  static constexpr int kBits = 5;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return bytewise(b, 11 + g / 2 * 8 + i, g % 2 * 4, 4) | bytewise(b, 3 + i, g, 1, 4);
  }
};

/// Words: 32 of low bits, 16 of high bits, 4 of signed scales.
struct Q6_K : Defaults {
  static constexpr DType kType = DType::q6_k;
  static constexpr Layout kLayout{0, 52, 208, 1};
  static constexpr int kGroup = 16;
  static constexpr int kZero = 32;
  static constexpr int kBits = 6;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return bytewise(b, g / 4 * 16 + g % 2 * 8 + i, g / 2 % 2 * 4, 4) |
           bytewise(b, 32 + g / 4 * 8 + i, g % 4 * 2, 2, 4);
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int s) {
    return b.half(0) * 0x1p-24F * B::to_float(b.word(48 + s / 4) << (24 - s % 4 * 8) & 0xFF000000U);
  }
};

}  // namespace cliffless::formats
