// GGUF's IQ formats of 1 to 3 bits, in which an index picks 4 or 8 weights from a code book.
#pragma once

#include <cstddef>

#include "formats/code_books.hpp"
#include "formats/format.hpp"

namespace cliffless::formats {

/// Entries as the decoders want them. Weight j has the low nibble of byte j, or from the fifth on
/// the high nibble of byte j - 4. That holds twice its rank, which leaves a bit for its sign.
template <std::size_t kCount>
struct CodeBook {
  std::uint32_t entries[kCount]{};

  consteval explicit CodeBook(const std::uint32_t (&octal)[kCount]) {
    for (std::size_t i = 0; i < kCount; ++i) {
      for (int j = 0; j < 8; ++j)
        entries[i] |= (octal[i] >> 3 * j & 7) << (j % 4 * 8 + j / 4 * 4 + 1);
    }
  }
};

struct IQuant : Defaults {
  static constexpr int kSpan = 8;
  static constexpr int kDecodeWork = 4;

 protected:
  /// Seven bits, each moved to its weight's nibble.
  template <class Lanes>
  CLIFFLESS_INLINE static Lanes seven_signs(const Lanes& bits) {
    return (bits & 127U) * 0x00204081U & 0x11111111U;
  }
  /// The eighth makes the number of minus signs even. The product adds up the nibbles.
  template <class Lanes>
  CLIFFLESS_INLINE static Lanes even_signs(const Lanes& bits) {
    const Lanes seven = seven_signs(bits);
    return seven | (seven * 0x11111111U & 0x10000000U);
  }
  template <class Lanes>
  CLIFFLESS_INLINE static Lanes nibbles_for(int i, const Lanes& entry) {
    return entry >> i % 2 * 4 & 0x0F0F0F0FU;
  }
  /// 2·code + 1, for a code of `bits` bits from bit `from`.
  template <class B>
  CLIFFLESS_INLINE static auto odd(const B& b, int word, int from, int bits) {
    return B::to_float((b.word(word) >> from & ((1U << bits) - 1)) << 1 | 1U);
  }
};

/// A weight is -1, 0 or 1, moved up or down by an eighth. Codes count eighths.
struct IQ1 : IQuant {
  static constexpr CodeBook kBook{code_books::kIQ1_S};
  static constexpr int kZero = 16;
  static constexpr int kBits = 5;

 protected:
  /// Bit 0 of `is_down` is the direction.
  template <class Lanes>
  CLIFFLESS_INLINE static Lanes eighths(int i, const Lanes& entry, const Lanes& is_down) {
    const Lanes moved = (((is_down & 1U) - 1U) & 0x02020202U) + 0x07070707U;
    return ((i % 2 == 0 ? entry << 2 : entry >> 2) & 0x18181818U) + moved;
  }
};

/// Words: 8 of indices, and 4 with 16 bits for each group: its indices' high bits, scale and
/// direction.
struct IQ1_S : IQ1 {
  static constexpr DType kType = DType::iq1_s;
  static constexpr Layout kLayout{2, 12, 0, 1};
  template <class B>
  CLIFFLESS_INLINE static auto index(const B& b, int g, int e) {
    return field(b, g, e, 0, 8) | (b.word(8 + g / 2) >> (g % 2 * 16 + 3 * e) & 7U) << 8;
  }
  template <class B, class Lanes>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i, const Lanes& entry) {
    return eighths(i, entry, b.word(8 + g / 2) >> (g % 2 * 16 + 15));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int g) {
    return b.half(0) * 0.125F * odd(b, 8 + g / 2, g % 2 * 16 + 12, 3);
  }
};

/// Words: 8 of indices, 4 of their high bits and directions, 2 of scales. The block's f16 unit is
/// spread over the scales' spare bits.
struct IQ1_M : IQ1 {
  static constexpr DType kType = DType::iq1_m;
  static constexpr Layout kLayout{0, 14, 0, 0};
  static constexpr int kGroup = 16;
  template <class B>
  CLIFFLESS_INLINE static auto index(const B& b, int g, int e) {
    return field(b, g, e, 0, 8) | (b.word(8 + g / 2) >> (g % 2 * 16 + 4 * e) & 7U) << 8;
  }
  template <class B, class Lanes>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i, const Lanes& entry) {
    return eighths(i, entry, b.word(8 + g / 2) >> (g % 2 * 16 + i / 2 * 4 + 3));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int s) {
    const auto unit = B::from_half(field(b, 12, 1, 4, 4) | field(b, 12, 3, 4, 4, 4) |
                                   field(b, 12, 5, 4, 4, 8) | field(b, 12, 7, 4, 4, 12));
    return unit * 0.125F * odd(b, 12 + s / 8, s / 4 % 2 * 16 + s % 4 * 3, 3);
  }
};

struct IQ2 : IQuant {
  static constexpr int kZero = 64;
  static constexpr int kBits = 7;
  /// 8, 25 and 43, with either sign.
  static constexpr std::int8_t kValues[16] = {72, 56, 89, 39, 107, 21};
};

/// Words: for each group, 1 of indices and 1 of signs and a scale.
struct IQ2_XXS : IQ2 {
  static constexpr DType kType = DType::iq2_xxs;
  static constexpr Layout kLayout{2, 16, 0, 1};
  static constexpr CodeBook kBook{code_books::kIQ2_XXS};
  template <class B>
  CLIFFLESS_INLINE static auto index(const B& b, int g, int e) {
    return field(b, 2 * g, e, 0, 8);
  }
  template <class B, class Lanes>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i, const Lanes& entry) {
    return B::look_up(kValues, nibbles_for(i, entry | even_signs(b.word(2 * g + 1) >> i / 2 * 7)));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int g) {
    return b.half(0) * 0.125F * odd(b, 2 * g + 1, 28, 4);
  }
};

/// Words: 16 with two pairs of an index and its signs, 2 of scales.
struct IQ2_XS : IQ2 {
  static constexpr DType kType = DType::iq2_xs;
  static constexpr Layout kLayout{2, 18, 0, 1};
  static constexpr CodeBook kBook{code_books::kIQ2_XS};
  static constexpr int kGroup = 16;
  template <class B>
  CLIFFLESS_INLINE static auto index(const B& b, int g, int e) {
    return b.word(2 * g + e / 2) >> e % 2 * 16 & 511U;
  }
  template <class B, class Lanes>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i, const Lanes& entry) {
    const auto signs = even_signs(b.word(2 * g + i / 4) >> (i / 2 % 2 * 16 + 9));
    return B::look_up(kValues, nibbles_for(i, entry | signs));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int s) {
    return b.half(0) * 0.125F * odd(b, 16 + s / 8, s % 8 * 4, 4);
  }
};

/// Words: 8 of indices, 8 of signs, 2 of the indices' high bits, 2 of scales.
struct IQ2_S : IQ2 {
  static constexpr DType kType = DType::iq2_s;
  static constexpr Layout kLayout{2, 20, 0, 1};
  static constexpr CodeBook kBook{code_books::kIQ2_S};
  static constexpr int kGroup = 16;
  template <class B>
  CLIFFLESS_INLINE static auto index(const B& b, int g, int e) {
    return field(b, g, e, 0, 8) | (b.word(16 + g / 4) >> (g % 4 * 8 + 2 * e) & 3U) << 8;
  }
  template <class B, class Lanes>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i, const Lanes& entry) {
    const auto signs = seven_signs(b.word(8 + g) >> i / 2 * 8) | field(b, 8 + g, i / 2, 7, 1, 28);
    return B::look_up(kValues, nibbles_for(i, entry | signs));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int s) {
    return b.half(0) * 0.125F * odd(b, 18 + s / 8, s % 8 * 4, 4);
  }
};

/// Words: 16 of indices, and 8 of signs and a scale.
struct IQ3_XXS : IQuant {
  static constexpr DType kType = DType::iq3_xxs;
  static constexpr Layout kLayout{2, 24, 0, 1};
  static constexpr CodeBook kBook{code_books::kIQ3_XXS};
  static constexpr int kSpan = 4;
  static constexpr int kZero = 64;
  static constexpr int kBits = 7;
  static constexpr int kDecodeWork = 6;
  static constexpr std::int8_t kValues[16] = {68,  60, 76,  52, 84,  44, 92,  36,
                                              100, 28, 108, 20, 116, 12, 126, 2};
  template <class B>
  CLIFFLESS_INLINE static auto index(const B& b, int g, int e) {
    return field(b, 2 * g, e, 0, 8);
  }
  template <class B, class Lanes>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i, const Lanes& entry) {
    return B::look_up(kValues, entry | nibbles_for(i, even_signs(b.word(16 + g) >> i / 2 * 7)));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int g) {
    return b.half(0) * 0.25F * odd(b, 16 + g, 28, 4);
  }
};

/// Words: 16 of indices, 2 of their high bits, 8 of signs, 1 of scales.
struct IQ3_S : IQuant {
  static constexpr DType kType = DType::iq3_s;
  static constexpr Layout kLayout{2, 27, 0, 1};
  static constexpr CodeBook kBook{code_books::kIQ3_S};
  static constexpr int kSpan = 4;
  static constexpr int kZero = 16;
  static constexpr int kBits = 5;
  static constexpr int kDecodeWork = 6;
  static constexpr std::int8_t kValues[16] = {17, 15, 19, 13, 21, 11, 23, 9,
                                              25, 7,  27, 5,  29, 3,  31, 1};
  template <class B>
  CLIFFLESS_INLINE static auto index(const B& b, int g, int e) {
    return field(b, 2 * g, e, 0, 8) | (b.word(16 + g / 4) >> g % 4 * 8 >> e & 1U) << 8;
  }
  template <class B, class Lanes>
  CLIFFLESS_INLINE static auto codes(const B& b, int g, int i, const Lanes& entry) {
    return B::look_up(kValues, entry | to_bytes(b.word(18 + g) >> 4 * i, 0));
  }
  template <class B>
  CLIFFLESS_INLINE static auto scale(const B& b, int g) {
    return b.half(0) * odd(b, 26, 4 * g, 4);
  }
};

}  // namespace cliffless::formats
