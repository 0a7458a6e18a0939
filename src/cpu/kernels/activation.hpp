// The activations of `linear`, and their product with a gate. docs/accuracy.md has their errors.
#pragma once

#include <cliffless/activation.hpp>

#include "core/scalar.hpp"
#include "cpu/elements/routines.hpp"
#include "cpu/kernels/exponential.hpp"

namespace cliffless::cpu {

template <class E, Activation kKind>
class Activate {
  using Reg = typename E::F32;
  static constexpr int kCount = 2;
  static constexpr Index kStep = Index{kCount} * E::kLanes;
  static_assert(kActivationUnit % kStep == 0);

  /// Each is z times a distribution function F, with F(z) = 1 - F(-z). This gives F(-a) for a >= 0.
  CLIFFLESS_INLINE static void lower_tail(const Reg (&a)[kCount], Reg (&tail)[kCount]) {
    CLIFFLESS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (kKind == Activation::silu) tail[i] = -a[i];
      if (kKind == Activation::gelu) tail[i] = a[i] * a[i] * -0.5F;
      // (1 + tanh(v)) / 2 is the logistic function of 2v.
      if (kKind == Activation::gelu_tanh)
        tail[i] = a[i] * E::fma(a[i] * a[i], Reg{} - 0.0713548163F, Reg{} - 1.59576912F);
    }
    flushed_exponential<E, true>(tail);
    if constexpr (kKind == Activation::gelu) {
      // Abramowitz and Stegun's 26.2.17, divided by √(2π). It is within 7.5e-8.
      constexpr float kTerms[] = {0.530702715F, -0.726576014F, 0.710706871F, -0.142248368F,
                                  0.127414796F};
      Reg t[kCount];
      Reg series[kCount];
      CLIFFLESS_UNROLL
      for (int i = 0; i < kCount; ++i) t[i] = 1.0F / E::fma(a[i], Reg{} + 0.2316419F, Reg{} + 1.0F);
      evaluate<E>(kTerms, t, series);
      CLIFFLESS_UNROLL
      for (int i = 0; i < kCount; ++i) tail[i] *= t[i] * series[i];
    } else {
      CLIFFLESS_UNROLL
      for (int i = 0; i < kCount; ++i) tail[i] /= tail[i] + 1.0F;
    }
  }

  CLIFFLESS_INLINE static void apply(Reg (&z)[kCount]) {
    if constexpr (kKind == Activation::relu) {
      CLIFFLESS_UNROLL
      for (int i = 0; i < kCount; ++i) z[i] = z[i] < 0 ? Reg{} : z[i];
    } else if constexpr (kKind != Activation::none) {
      // Far out the tail is zero, which an infinity must not multiply.
      Reg a[kCount];
      Reg tail[kCount];
      CLIFFLESS_UNROLL
      for (int i = 0; i < kCount; ++i)
        a[i] = E::min(Reg{} + 64.0F, Reg(typename E::U32(z[i]) & 0x7FFFFFFFU));
      lower_tail(a, tail);
      CLIFFLESS_UNROLL
      for (int i = 0; i < kCount; ++i) z[i] = E::fma(-a[i], tail[i], z[i] < 0 ? Reg{} : z[i]);
    }
  }

 public:
  static void run(const float* sums, const float* factors, Index count, float* to) {
    for (Index at = 0; at < count; at += kStep) {
      Reg z[kCount];
      CLIFFLESS_UNROLL
      for (Index i = 0; i < kCount; ++i) z[i] = read_as<Reg>(sums + at + i * E::kLanes);
      apply(z);
      CLIFFLESS_UNROLL
      for (Index i = 0; i < kCount; ++i) {
        if (factors != nullptr) z[i] *= read_as<Reg>(factors + at + i * E::kLanes);
        write_as(to + at + i * E::kLanes, z[i]);
      }
    }
  }
};

}  // namespace cliffless::cpu
