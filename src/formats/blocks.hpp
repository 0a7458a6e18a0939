// The GGUF block formats. In each, a group of 16 or 32 weights is scale·(code - kZero) - min.
//
// A block is a run of 32-bit words and one or two short fields, its heads. Four neighbouring codes
// always lie in the four bytes of one word, so a format is decoded with word operations alone, and
// the same decoder serves one row or a vector of rows, and writes the devices' source. It reads a
// block through `B`:
//
//   word(i), head(i)    as unsigned lanes        half(i)            head i as an f16
//   to_float(lanes)     as signed integers       look_up(table, w)  each byte of w, 0 to 15
//
// `codes(b, g, i)` gives codes 32g + 4i to 32g + 4i + 3, and `scale` and `min` take a group.
#pragma once

#include <cliffless/dtype.hpp>
#include <cstdint>

#include "core/inline.hpp"

namespace cliffless::formats {

/// Where a block's parts are, in bytes.
struct Layout {
  int words_at;
  int words;
  int heads_at;
  int heads;
  int head_bytes = 2;
};

struct Defaults {
  static constexpr int kGroup = 32;
  static constexpr int kZero = 0;
  static constexpr bool kHasMin = false;
  /// The bits in a code. Codes of 8 bits are signed, and the others unsigned.
  static constexpr int kBits = 4;

  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int /*group*/) {
    return b.half(0);
  }
};

/// What is no operator, so that lanes of a class type can overload it.
template <class Mask, class Lanes>
CLIFFLESS_INLINE Lanes choose(Mask mask, Lanes yes, Lanes no) {
  return mask ? yes : no;
}
template <class Floats, class Lanes>
CLIFFLESS_INLINE Floats with_bits(Floats /*like*/, Lanes bits) {
  return __builtin_bit_cast(Floats, bits);
}

/// `bits` bits of each byte of a word, moved from bit `from` to bit `to`.
template <class B>
CLIFFLESS_INLINE auto bytewise(const B& b, int word, int from, int bits, int to = 0) {
  const auto moved = from >= to ? b.word(word) >> (from - to) : b.word(word) << (to - from);
  return moved & (((1U << bits) - 1) << to) * 0x01010101U;
}

/// The same for one byte, which is counted from word `first`.
template <class B>
CLIFFLESS_INLINE auto field(const B& b, int first, int byte, int from, int bits, int to = 0) {
  const auto word = b.word(first + byte / 4);
  from += byte % 4 * 8;
  return (from >= to ? word >> (from - to) : word << (to - from)) & ((1U << bits) - 1) << to;
}

/// 32 codes in four words: first the low nibbles, then the high ones.
template <class B>
CLIFFLESS_INLINE auto nibbles(const B& b, int first, int i) {
  return bytewise(b, first + i % 4, i / 4 * 4, 4);
}

struct Q4_0 : Defaults {
  static constexpr DType kType = DType::q4_0;
  static constexpr Layout kLayout{2, 4, 0, 1};
  static constexpr int kZero = 8;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int /*g*/, int i) {
    return nibbles(b, 0, i);
  }
};

struct Q4_1 : Q4_0 {
  static constexpr DType kType = DType::q4_1;
  static constexpr Layout kLayout{4, 4, 0, 2};
  static constexpr int kZero = 0;
  static constexpr bool kHasMin = true;
  template <class B>
  CLIFFLESS_INLINE static auto min(const B& b, int /*group*/) {
    return -b.half(1);
  }
};

struct Q5_0 : Defaults {
  static constexpr DType kType = DType::q5_0;
  static constexpr Layout kLayout{2, 5, 0, 1};
  static constexpr int kZero = 16;
  static constexpr int kBits = 5;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int /*g*/, int i) {
    // The product moves four adjacent bits to bit 4 of four bytes.
    return nibbles(b, 1, i) | ((b.word(0) >> 4 * i & 15U) * 0x02040810U & 0x10101010U);
  }
};

struct Q5_1 : Q5_0 {
  static constexpr DType kType = DType::q5_1;
  static constexpr Layout kLayout{4, 5, 0, 2};
  static constexpr int kZero = 0;
  static constexpr bool kHasMin = true;
  template <class B>
  CLIFFLESS_INLINE static auto min(const B& b, int /*group*/) {
    return -b.half(1);
  }
};

struct Q8_0 : Defaults {
  static constexpr DType kType = DType::q8_0;
  static constexpr Layout kLayout{2, 8, 0, 1};
  static constexpr int kBits = 8;
  template <class B>
  CLIFFLESS_INLINE static auto codes(const B& b, int /*g*/, int i) {
    return b.word(i);
  }
};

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

/// Calls `function` with a value of each format's struct.
template <class Function>
CLIFFLESS_INLINE constexpr void for_each_format(Function function) {
  [&]<class... F>(F... formats) CLIFFLESS_LAMBDA { (function(formats), ...); }(
      Q4_0{}, Q4_1{}, Q5_0{}, Q5_1{}, Q8_0{}, Q2_K{}, Q3_K{}, Q4_K{}, Q5_K{}, Q6_K{}, IQ4_NL{},
      IQ4_XS{}, MXFP4{});
}

}  // namespace cliffless::formats
