// For kernels that mix register tiles with exponentials: the part of scalar.hpp's contract that
// they need, on the 16-byte vectors of scalar_elements.hpp.
#pragma once

#include "cpu/simd/scalar_elements.hpp"

namespace cliffless::cpu::scalar {

struct FourLanes {
  using Reg = Elements::F32;
  static constexpr int kLanes = Elements::kLanes;

  CLIFFLESS_INLINE static Reg splat(float x) { return Reg{x, x, x, x}; }
  CLIFFLESS_INLINE static Reg load(const float* p) { return read_as<Reg>(p); }
  template <class Half>
  CLIFFLESS_INLINE static Reg load(const Half* p) {
    return Elements::load(p);
  }
  CLIFFLESS_INLINE static Reg load_first(const Float16* p, int count) {
    Reg v{};
    for (int i = 0; i < count; ++i) v[i] = widen(read_as<Float16>(p + i));
    return v;
  }
  CLIFFLESS_INLINE static void store(float* p, Reg v) { write_as(p, v); }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return a * b + c; }
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int /*slot*/) {
    return fma(a, b, sum);
  }
  CLIFFLESS_INLINE static void sum4(const Reg (&v)[4], float (&sums)[4]) {
    for (int i = 0; i < 4; ++i) sums[i] = (v[i][0] + v[i][1]) + (v[i][2] + v[i][3]);
  }
};

struct ElementsWithLayer : Elements {
  struct Dense {
    using F32 = FourLanes;
    static constexpr int kRegisters = 16;
  };
};

}  // namespace cliffless::cpu::scalar
