// Vectors that hold whole complex numbers, with the real part of each first.
#pragma once

#include <utility>

#include "core/factor.hpp"
#include "cpu/kernels/tile.hpp"

namespace cliffless::cpu {

/// Stands in for a layer's vector of one lane.
template <class L, class T>
struct TwoLanes {
  using Reg [[gnu::vector_size(2 * sizeof(T))]] = T;
  static constexpr int kLanes = 2;

  CLIFFLESS_INLINE static Reg splat(T x) { return Reg{x, x}; }
  CLIFFLESS_INLINE static Reg load(const T* p) { return read_as<Reg>(p); }
  CLIFFLESS_INLINE static Reg load_first(const T* p, int /*count*/) {
    return Reg{read_as<T>(p), 0};
  }
  CLIFFLESS_INLINE static void store(T* p, Reg v) { write_as(p, v); }
  CLIFFLESS_INLINE static void store_first(T* p, Reg v, int /*count*/) { write_as(p, T{v[0]}); }
  CLIFFLESS_INLINE static Reg mul(Reg a, Reg b) { return a * b; }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return a * b + c; }
};

template <class L, class T>
using PairVector = std::conditional_t<VectorOf<L, T>::kLanes == 1, TwoLanes<L, T>, VectorOf<L, T>>;

template <class L, class T>
struct Pairs : PairVector<L, T> {
  using V = PairVector<L, T>;
  using Reg = typename V::Reg;
  static constexpr int kLanes = V::kLanes;

  /// Any count, of which those under 1 read nothing.
  CLIFFLESS_INLINE static Reg load_up_to(const T* p, Index count) {
    if (count >= kLanes) return V::load(p);
    return count > 0 ? V::load_first(p, static_cast<int>(count)) : V::splat(0);
  }
  CLIFFLESS_INLINE static void store_up_to(T* p, Reg v, Index count) {
    count >= kLanes ? V::store(p, v) : V::store_first(p, v, static_cast<int>(count));
  }

  /// Keeps the compiler from lifting a vector's shuffles out of a loop, and spilling them.
  CLIFFLESS_INLINE static Reg afresh(Reg v) {
#if defined(__aarch64__)
    asm volatile("" : "+w"(v));
#elif !defined(CLIFFLESS_AVX512_EMULATION)
    asm volatile("" : "+v"(v));
#endif
    return v;
  }

  CLIFFLESS_INLINE static Reg repeated(Factor<T> z) {
    return pick<alternately>(V::splat(z.re), V::splat(z.im));
  }
  CLIFFLESS_INLINE static Reg swapped(Reg v) { return pick<partner>(v, v); }
  /// The product with lanes of ±1, which leaves the multipliers free.
  CLIFFLESS_INLINE static Reg with_signs(Reg v, Reg ones) {
    using Bits = decltype(v == ones);
    return Reg(Bits(v) ^ (Bits(ones) ^ Bits(V::splat(1))));
  }
  /// Each lane of the lower half (0) or the upper (1) twice over.
  template <int kHalf>
  CLIFFLESS_INLINE static Reg doubled(Reg v) {
    return pick<twice<kHalf>>(v, v);
  }
  /// The real (0) or imaginary (1) parts in two vectors.
  template <int kPart>
  CLIFFLESS_INLINE static Reg parts(Reg a, Reg b) {
    if constexpr (requires { V::template alternate<kPart>(a, b); }) {
      return V::template alternate<kPart>(a, b);
    } else {
      return pick<every_other<kPart>>(a, b);
    }
  }

 private:
  static constexpr int alternately(int i) { return i + i % 2 * kLanes; }
  static constexpr int partner(int i) { return i ^ 1; }
  template <int kHalf>
  static constexpr int twice(int i) {
    return (kHalf * kLanes + i) / 2;
  }
  template <int kFirst>
  static constexpr int every_other(int i) {
    return 2 * i + kFirst;
  }

  /// Lane i of the result is lane kSource(i) of a and b, one after the other.
  template <int (*kSource)(int)>
  CLIFFLESS_INLINE static Reg pick(Reg a, Reg b) {
    return pick<kSource>(a, b, std::make_integer_sequence<int, kLanes>{});
  }
  template <int (*kSource)(int), int... kLane>
  CLIFFLESS_INLINE static Reg pick(Reg a, Reg b, std::integer_sequence<int, kLane...> /*lanes*/) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, std::integral_constant<int, kSource(kLane)>::value...);
#else
    using Indices = decltype(a == b);
    return __builtin_shuffle(a, b, Indices{std::integral_constant<int, kSource(kLane)>::value...});
#endif
  }
};

}  // namespace cliffless::cpu
