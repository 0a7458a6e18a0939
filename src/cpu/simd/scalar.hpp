// The vector layer with one lane, for CPUs that have none of the other instruction sets. It also
// states the contract that the other layers meet. No pointer needs alignment.
#pragma once

#include "core/arithmetic.hpp"
#include "core/scalar.hpp"

namespace cliffless::cpu::scalar {

template <class T>
struct Vector {
  using Scalar = T;
  using Reg = T;
  static constexpr int kLanes = 1;

  CLIFFLESS_INLINE static Reg splat(T x) { return x; }

  /// Loads kLanes elements and widens them. F32 reads float, Float16 and BFloat16; F64 need
  /// only read double.
  template <class S>
  CLIFFLESS_INLINE static Reg load(const S* p) {
    return convert_scalar<T>(read_as<S>(p));
  }
  /// Reads only the first `count` elements, 1 to kLanes of them, and clears the other lanes.
  template <class S>
  CLIFFLESS_INLINE static Reg load_first(const S* p, int /*count*/) {
    return load(p);
  }

  /// Rounds to nearest even and stores, as the same types.
  template <class S>
  CLIFFLESS_INLINE static void store(S* p, Reg v) {
    write_as(p, convert_scalar<S>(v));
  }
  template <class S>
  CLIFFLESS_INLINE static void store_first(S* p, Reg v, int /*count*/) {
    store(p, v);
  }

  /// F64 only: the first kLanes lanes of an F32.
  CLIFFLESS_INLINE static Reg widen_low(float v) { return v; }

  CLIFFLESS_INLINE static Reg add(Reg a, Reg b) { return a + b; }
  CLIFFLESS_INLINE static Reg mul(Reg a, Reg b) { return a * b; }
  /// a·b + c, fused wherever the instruction set has that.
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return a * b + c; }
  /// `fma` into sum number `slot` of a tile, with all three in registers. Left to themselves,
  /// compilers load a shared operand again for each use, and shuffle sums through the stack.
  CLIFFLESS_INLINE static Reg accumulate(Reg a, Reg b, Reg sum, int /*slot*/) {
    return fma(a, b, sum);
  }

  /// The sums across the lanes of four vectors, each added in one and the same order. A vector's
  /// 256-bit halves are added first, if it has two; then neighbours, as a tree.
  CLIFFLESS_INLINE static void sum4(const Reg (&v)[4], T (&sums)[4]) {
    for (int i = 0; i < 4; ++i) sums[i] = v[i];
  }

  CLIFFLESS_INLINE static void transpose(Reg (&/*square*/)[kLanes]) {}
};

struct Layer {
  using F32 = Vector<float>;
  using F64 = Vector<double>;
  static constexpr int kRegisters = 16;
  /// Whether `fma` rounds once.
  static constexpr bool kFused = false;
  /// Whether the kernels that stream an operand must fetch it themselves, since the hardware falls
  /// behind beside their arithmetic.
  static constexpr bool kPrefetches = false;
  /// The kernels' tiles of C: MR, and NR in vectors. For complex products, widths and kPackedMr are
  /// even.
  static constexpr int kGemmMr = 3;
  static constexpr int kGemmVectors = 4;
  static constexpr int kPackedMr = 4;
  static constexpr int kPackedVectors = 2;
  static constexpr int kGemvMr = 3;
  static constexpr int kGemvVectors = 4;
  static constexpr int kDotMr = 3;
};

}  // namespace cliffless::cpu::scalar
