// The exponentials and the logarithm of softmax and attention. docs/accuracy.md derives their
// errors.
#pragma once

#include <type_traits>

#include "core/exp_constants.hpp"
#include "core/inline.hpp"

namespace cliffless::cpu {

template <class E, class T>
using RegisterOf = std::conditional_t<std::is_same_v<T, float>, typename E::F32, typename E::F64>;
template <class E, class T>
using BitsOf = std::conditional_t<std::is_same_v<T, float>, typename E::U32, typename E::U64>;

/// Polynomials by Horner's rule. Several vectors go step by step together, which hides the latency
/// of each step.
template <class E, class T, class Reg, int kTerms, int kCount>
CLIFFLESS_INLINE void evaluate(const T (&terms)[kTerms], const Reg (&x)[kCount], Reg (&y)[kCount]) {
  CLIFFLESS_UNROLL
  for (int term = 0; term < kTerms; ++term) {
    const Reg coefficient = terms[term] - Reg{};
    CLIFFLESS_UNROLL
    for (int i = 0; i < kCount; ++i)
      y[i] = term == 0 ? coefficient : E::fma(y[i], x[i], coefficient);
  }
}

/// 2^kLift · exp(x - peak), for x up to the peak: exactly 2^kLift at it, and 0 far below.
template <class E, class T, bool kPrecise>
class Exponential {
  using C = ExpConstants<T>;
  using Reg = RegisterOf<E, T>;
  static constexpr T kLog2E = static_cast<T>(1.4426950408889634);
  /// Adding this leaves the nearest integer in the low bits, as a biased exponent.
  static constexpr T kRounder =
      static_cast<T>(3ULL << (C::kMantissa - 1)) + C::kExponentBias + C::kLift;
  /// This far below the peak that exponent is 0, and so the power of two is.
  static constexpr T kDepth = (C::kExponentBias + C::kLift) / kLog2E;

 public:
  CLIFFLESS_INLINE explicit Exponential(Reg peak) : shift_(peak) {
    if constexpr (kPrecise) {
      // The rounding of x - peak would be the largest error of all, so the reduction starts from x.
      shift_ = ((peak >= C::kLarge) | (peak <= -C::kLarge)) ? peak : Reg{};
      peak_ = peak - shift_;
      ceiling_ = kDepth - peak_;
      high_ = C::kSplitter - (peak_ + C::kSplitter);
      low_ = -peak_ - high_;
    }
  }

  template <int kCount>
  CLIFFLESS_INLINE void operator()(Reg (&x)[kCount]) const {
    Reg powers[kCount];
    Reg rest[kCount];
    CLIFFLESS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      // Negated, so that x can be an instruction's operand in memory.
      const Reg bounded = E::min(ceiling_, shift_ - x[i]);
      const Reg rounded =
          E::fma(kPrecise ? bounded + peak_ : bounded, Reg{} - kLog2E, Reg{} + kRounder);
      const Reg n = kRounder - rounded;
      powers[i] = Reg(BitsOf<E, T>(rounded) << C::kMantissa);
      rest[i] = kPrecise ? E::fma(n, Reg{} + C::kLn2High, high_) - bounded +
                               E::fma(n, Reg{} + C::kLn2Low, low_)
                         : E::fma(bounded, Reg{} - kLog2E, n);
    }
    if constexpr (kPrecise) {
      evaluate<E>(C::kPrecise, rest, x);
    } else {
      evaluate<E>(C::kCheap, rest, x);
    }
    CLIFFLESS_UNROLL
    for (int i = 0; i < kCount; ++i) x[i] *= powers[i];
  }

 private:
  Reg shift_;
  Reg ceiling_ = Reg{} + kDepth;
  Reg peak_{};
  /// Their sum is -peak_.
  Reg high_{};
  Reg low_{};
};

/// exp(x) for x <= 0, or a NaN: exactly 1 at 0, and 0 under 2^-64. So it can be a factor in further
/// products, which would be slow on many CPUs if they were subnormal.
template <class E, bool kPrecise, int kCount>
CLIFFLESS_INLINE void flushed_exponential(typename E::F32 (&x)[kCount]) {
  using C = ExpConstants<float>;
  using Reg = typename E::F32;
  constexpr float kLog2E = 1.44269504F;
  constexpr float kRounder = 0x1.8p23F + C::kExponentBias;
  constexpr float kLeast = -64 / kLog2E;
  Reg powers[kCount];
  Reg rest[kCount];
  CLIFFLESS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Reg bounded = E::max(Reg{} + kLeast, x[i]);
    const Reg rounded = E::fma(bounded, Reg{} + kLog2E, Reg{} + kRounder);
    const Reg n = kRounder - rounded;
    powers[i] = x[i] < kLeast ? Reg{} : Reg(typename E::U32(rounded) << C::kMantissa);
    rest[i] = kPrecise ? E::fma(n, Reg{} + C::kLn2Low, E::fma(n, Reg{} + C::kLn2High, bounded))
                       : E::fma(bounded, Reg{} + kLog2E, n);
  }
  if constexpr (kPrecise) {
    evaluate<E>(C::kPrecise, rest, x);
  } else {
    evaluate<E>(C::kCheap, rest, x);
  }
  CLIFFLESS_UNROLL
  for (int i = 0; i < kCount; ++i) x[i] *= powers[i];
}

/// log(1 + z) for finite z >= 0, or a NaN.
template <class E, class T>
CLIFFLESS_INLINE RegisterOf<E, T> log_of_one_plus(RegisterOf<E, T> z) {
  using C = ExpConstants<T>;
  using Reg = RegisterOf<E, T>;
  using Bits = BitsOf<E, T>;
  // 1 + z = 2^k · (1 + f), with 1 + f within a factor √2 of 1.
  const Bits biased = Bits((z + T{1}) * static_cast<T>(1.4142135623730951)) >> C::kMantissa;
  const Reg scale = Reg((2 * C::kExponentBias - biased) << C::kMantissa);
  constexpr auto kUnit = static_cast<T>(1ULL << C::kMantissa);
  const Reg k = Reg(biased | Bits(Reg{} + kUnit)) - (kUnit + C::kExponentBias);
  const Reg f = E::fma(z, scale, scale - T{1});
  // log(1 + f) = 2·atanh(s), and 2s = f - s·f.
  const Reg s = f / (f + T{2});
  Reg series{};
  CLIFFLESS_UNROLL
  for (int term = C::kLogTerms; term > 0; --term)
    series = (series + T{2} / static_cast<T>(2 * term + 1)) * (s * s);
  return E::fma(k, Reg{} + C::kLn2High, f - E::fma(s, f - series, k * -C::kLn2Low));
}

}  // namespace cliffless::cpu
