// How a block format is described. A group of 16 or 32 weights is scale·(code - kZero) - min.
//
// A block is a run of 32-bit words and up to two short fields, its heads. Four neighbouring codes
// become the four bytes of one word, so a format is decoded with word operations alone, and the
// same decoder serves one row or a vector of rows, and writes the devices' source. It reads a block
// through `B`:
//
//   word(i), head(i)    as unsigned lanes        half(i)            head i as an f16
//   to_float(lanes)     as signed integers       look_up(table, w)  each byte of w, 0 to 15
//   from_half(lanes)    as the bits of an f16    gather(book, i)    an entry for each lane
//
// With operations on bytes it may also have `ternary_digits(w, place)`: that digit in base 3 of
// each byte, taken as a fraction of 256.
//
// `codes(b, g, i)` gives codes 32g + 4i to 32g + 4i + 3, and `scale` and `min` take a group. In a
// format with a code book, `index(b, g, e)` names the entry for kSpan weights from 32g + kSpan·e,
// and `codes` is also given that entry.
#pragma once

#include <cstdint>

#include "core/dtype.hpp"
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
  /// A code fits in so many bits. Codes of 8 bits are signed, and the others unsigned.
  static constexpr int kBits = 4;
  /// The time to decode a weight, as a multiple of the usual. Only formats with 1 are also decoded
  /// inside the kernels, which takes much code.
  static constexpr int kDecodeWork = 1;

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

/// Four adjacent bits, each moved to bit `to` of a byte.
template <class Lanes>
CLIFFLESS_INLINE Lanes to_bytes(const Lanes& bits, int to) {
  return (bits & 15U) * (0x00204081U << to) & 0x01010101U << to;
}

/// The value of an 8-bit float with 3 bits of mantissa and no sign, in units of 2^-9.
template <class Lanes>
CLIFFLESS_INLINE Lanes e4m3_units(const Lanes& code) {
  return choose(code < 8U, code, ((code & 7U) | 8U) << (code >> 3) >> 1);
}

template <class F>
concept HasCodeBook = requires {
  F::kBook;
};

/// Codes 32g + 4i to 32g + 4i + 3 of any format.
template <class F, class B>
CLIFFLESS_INLINE auto codes_of(const B& b, int g, int i) {
  if constexpr (HasCodeBook<F>) {
    return F::codes(b, g, i, B::gather(F::kBook.entries, F::index(b, g, i * 4 / F::kSpan)));
  } else {
    return F::codes(b, g, i);
  }
}

}  // namespace cliffless::formats
