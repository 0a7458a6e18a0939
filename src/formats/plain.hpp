// GGUF's first formats: 32 evenly spaced codes under one scale.
#pragma once

#include "formats/format.hpp"

namespace cliffless::formats {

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
    return nibbles(b, 1, i) | to_bytes(b.word(0) >> 4 * i, 4);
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

}  // namespace cliffless::formats
