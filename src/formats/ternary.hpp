// Weights of -1, 0 or 1 times a scale, as BitNet has, and their kin of one and two bits.
#pragma once

#include "formats/format.hpp"

namespace cliffless::formats {

/// A byte holds five digits in base 3, as a fraction of 256. Words: 8 for the first 160 weights, 4
/// for the next 80, and 1 for the last 16.
struct TQ1_0 : Defaults {
  static constexpr DType kType = DType::tq1_0;
  static constexpr Layout kLayout{0, 13, 52, 1};
  static constexpr int kZero = 1;
  static constexpr int kDecodeWork = 2;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    const int at = 8 * g + i;
    const auto word = b.word(at < 40 ? i : at < 60 ? 8 + i % 4 : 12);
    const int digits_before = at < 40 ? g : at < 60 ? (at - 40) / 4 : at - 60;
    if constexpr (requires { B::ternary_digits(word, 0); }) {
      return B::ternary_digits(word, digits_before);
    } else {
      // The number that a byte's first digits make. Each of those serves two digits.
      const auto leading = [&](int digits) CLIFFLESS_LAMBDA {
        constexpr std::uint32_t kPowers[] = {1, 3, 9, 27, 81, 243};
        constexpr std::uint32_t kEven = 0x00FF00FF;
        return ((word & kEven) * kPowers[digits] >> 8 & kEven) |
               ((word >> 8 & kEven) * kPowers[digits] & ~kEven);
      };
      return digits_before == 0 ? leading(1)
                                : leading(digits_before + 1) - leading(digits_before) * 3U;
    }
  }
};

struct TQ2_0 : Defaults {
  static constexpr DType kType = DType::tq2_0;
  static constexpr Layout kLayout{0, 16, 64, 1};
  static constexpr int kZero = 1;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return bytewise(b, g / 4 * 8 + i, g % 4 * 2, 2);
  }
};

/// A bit for each weight, which is -1 or 1.
struct Q1_0 : Defaults {
  static constexpr DType kType = DType::q1_0;
  static constexpr Layout kLayout{2, 4, 0, 1};
  static constexpr int kZero = 1;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    return to_bytes(b.word(g) >> 4 * i, 1);
  }
};

/// A byte has four neighbouring codes.
struct Q2_0 : Defaults {
  static constexpr DType kType = DType::q2_0;
  static constexpr Layout kLayout{2, 4, 0, 1};
  static constexpr int kZero = 1;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i) {
    const auto twice = field(b, 0, 8 * g + i, 0, 8) * 0x1001U;
    return (twice | twice << 6) & 0x03030303U;
  }
};

}  // namespace cliffless::formats
