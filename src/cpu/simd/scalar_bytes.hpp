// The byte operations that quantized weights need, with one lane, and their contract.
#pragma once

#include "cpu/simd/lanes.hpp"
#include "cpu/simd/scalar.hpp"

namespace cliffless::cpu::scalar {

struct LayerWithBytes : Layer {
  using U32 = Lanes<1>::U32;
  using I32 = Lanes<1>::I32;
  /// The rows of activations in a tile of two panels.
  static constexpr int kInt8Mr = 2;

  /// Replaces each byte, which is 0 to 15, by that entry of the table.
  CLIFFLESS_INLINE static U32 look_up(const std::int8_t (&table)[16], U32 indices) {
    U32 values{};
    for (int bit = 0; bit < 32; bit += 8)
      values |= std::uint32_t{static_cast<std::uint8_t>(table[indices[0] >> bit & 15])} << bit;
    return values;
  }

  /// Lane i of words[w] becomes word w of the 16 bytes at first + i · stride.
  CLIFFLESS_INLINE static void gather_words(const std::byte* first, Index /*stride*/,
                                            U32 (&words)[4]) {
    for (Index w = 0; w < 4; ++w) words[w] = read_as<U32>(first + 4 * w);
  }

  /// `v`, finished at this point of the program. Where registers are few, this stops g++ from
  /// regrouping sums and then holding all their terms at once.
  template <class Reg>
  CLIFFLESS_INLINE static Reg in_order(Reg v) {
    return v;
  }

  /// Byte `index` of each lane, as a number.
  CLIFFLESS_INLINE static U32 byte_of(U32 words, int index) { return words >> 8 * index & 255U; }

  /// A sum, in each lane, of four-byte dot products. Weights have kBits bits, and are signed if
  /// that is 8; activations are -127 to 127. `step` counts from 0, and `total` may be taken after
  /// a multiple of 4 steps.
  template <int kBits>
  struct Dot {
    I32 sum{};
    CLIFFLESS_INLINE void add(int /*step*/, U32 weights, U32 activations) {
      for (int bit = 0; bit < 32; bit += 8) {
        sum += static_cast<std::int8_t>(weights[0] >> bit) *
               static_cast<std::int8_t>(activations[0] >> bit);
      }
    }
    CLIFFLESS_INLINE I32 total() const { return sum; }
  };
};

}  // namespace cliffless::cpu::scalar
