// Codes of 4 bits that pick one of 16 unevenly spaced values.
#pragma once

#include "formats/format.hpp"

namespace cliffless::formats {

struct IQ4_NL : Defaults {
  static constexpr DType kType = DType::iq4_nl;
  static constexpr Layout kLayout{2, 4, 0, 1};
  static constexpr int kBits = 8;
  static constexpr std::int8_t kValues[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int /*g*/, int i) {
    return B::look_up(kValues, nibbles(b, 0, i));
  }
};

/// The second head has the scales' high bits. Words: 1 of their low bits, 32 of codes.
struct IQ4_XS : IQ4_NL {
  static constexpr DType kType = DType::iq4_xs;
  static constexpr Layout kLayout{4, 33, 0, 2};
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return B::look_up(kValues, nibbles(b, 1 + 4 * g, i));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int g) {
    return b.half(0) *
           B::to_float(((b.word(0) >> 4 * g & 15U) | (b.head(1) >> 2 * g & 3U) << 4) - 32U);
  }
};

/// The head is an exponent: the scale is 2^(head - 128).
struct MXFP4 : Defaults {
  static constexpr DType kType = DType::mxfp4;
  static constexpr Layout kLayout{1, 4, 0, 1, 1};
  static constexpr int kBits = 8;
  static constexpr std::int8_t kValues[16] = {0, 1,  2,  3,  4,  6,  8,  12,
                                              0, -1, -2, -3, -4, -6, -8, -12};
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int /*g*/, int i) {
    return B::look_up(kValues, nibbles(b, 0, i));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int /*group*/) {
    const auto e = b.head(0);
    return with_bits(b.half(0), choose(e < 2U, (e + 1U) << 21, (e - 1U) << 23));
  }
};

/// Words: 1 of 8-bit float scales, and 2 for each group. The values are MXFP4's, raised to be
/// unsigned.
struct NVFP4 : Defaults {
  static constexpr DType kType = DType::nvfp4;
  static constexpr Layout kLayout{0, 9, 0, 0};
  static constexpr int kGroup = 16;
  static constexpr int kZero = 32;
  static constexpr int kBits = 6;
  static constexpr std::int8_t kValues[16] = {32, 33, 34, 35, 36, 38, 40, 44,
                                              32, 31, 30, 29, 28, 26, 24, 20};
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return B::look_up(kValues, bytewise(b, 1 + 4 * g + i / 4 * 2 + i % 2, i / 2 % 2 * 4, 4));
  }
  /// ggml takes the code of NaN for zero, and ignores a sign.
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int s) {
    const auto unlike_nan = field(b, 0, s, 0, 8) ^ 127U;
    return B::to_float(choose(unlike_nan < 1U, unlike_nan, e4m3_units(field(b, 0, s, 0, 7)))) *
           0x1p-10F;
  }
};

}  // namespace cliffless::formats
