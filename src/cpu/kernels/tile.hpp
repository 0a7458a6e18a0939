// A tile of accumulators in registers, and the loads and stores that the kernels share.
#pragma once

#include <type_traits>

#include "core/arithmetic.hpp"
#include "core/scalar.hpp"
#include "cpu/simd/lanes.hpp"

namespace cliffless::cpu {

/// The vector type of layer `L` for scalars `T`.
template <class L, class T>
using VectorOf = std::conditional_t<std::is_same_v<T, double>, typename L::F64, typename L::F32>;

/// The terms that `V::accumulate` adds to each lane: one, unless it multiplies words of bf16 pairs.
template <class V>
inline constexpr int kKr = 1;
template <class V>
requires requires { V::kKr; }
inline constexpr int kKr<V> = V::kKr;

/// The steps that one row of B feeds: two if it holds pairs, and V takes a term at a time.
template <class V, bool kPaired>
inline constexpr int kStepsPerRow = kPaired ? 2 / kKr<V> : 1;

/// The operand for one step from a vector of words in the layout `pairs`: the words themselves, or
/// else the first or second term of each, widened.
template <class V>
CLIFFLESS_INLINE typename V::Reg load_paired(const void* words, bool second) {
  const auto both = read_as<typename Lanes<V::kLanes>::U32>(words);
  return __builtin_bit_cast(typename V::Reg, kKr<V> == 2 ? both
                                             : second    ? both << 16
                                                         : both & 0xFFFF0000U);
}

/// Loads and stores between vectors of `T` and memory of any real type.
template <class L, class T>
struct Access {
  using V = VectorOf<L, T>;
  using Reg = typename V::Reg;
  template <class S>
  static constexpr bool kNative = std::is_same_v<T, float> || std::is_same_v<S, double>;

  template <class S>
  CLIFFLESS_INLINE static Reg load(const S* p) {
    if constexpr (kNative<S>) {
      return V::load(p);
    } else {
      return load_first(p, V::kLanes);
    }
  }

  template <class S>
  CLIFFLESS_INLINE static Reg load_first(const S* p, int count) {
    if constexpr (kNative<S>) {
      return V::load_first(p, count);
    } else {
      return V::widen_low(L::F32::load_first(p, count));
    }
  }

  /// A whole vector, or `count` elements if that is fewer.
  template <class S>
  CLIFFLESS_INLINE static Reg load_up_to(const S* p, Index count) {
    return count >= V::kLanes ? load(p) : load_first(p, static_cast<int>(count));
  }

  template <class S>
  CLIFFLESS_INLINE static void store_up_to(S* p, Reg v, Index count) {
    if constexpr (!kNative<S>) {
      T lanes[V::kLanes];
      V::store(lanes, v);
      const Index stop = lesser(count, V::kLanes);
      for (Index i = 0; i < stop; ++i) write_as(p + i, convert_scalar<S>(lanes[i]));
    } else if (count >= V::kLanes) {
      V::store(p, v);
    } else {
      V::store_first(p, v, static_cast<int>(count));
    }
  }
};

template <class Element>
CLIFFLESS_INLINE Element* moved(Element* place, Index bytes) {
  using Byte = std::conditional_t<std::is_const_v<Element>, const std::byte, std::byte>;
  return reinterpret_cast<Element*>(reinterpret_cast<Byte*>(place) + bytes);
}

/// Hides how a pointer or offset was made, so that the compiler steps it instead of keeping one for
/// each unrolled use and running out of registers.
template <class T>
CLIFFLESS_INLINE T opaque(T place) {
  asm("" : "+r"(place));
  return place;
}

/// Makes the compiler load through a pointer again, where it would keep more than fits in
/// registers.
template <class T>
CLIFFLESS_INLINE T* afresh(T* place) {
  asm volatile("" : "+r"(place));
  return place;
}

/// Into the cache of that level.
template <Index kBytes, int kLevel = 2>
CLIFFLESS_INLINE void prefetch_bytes(const void* first) {
  CLIFFLESS_UNROLL
  for (Index at = 0; at < kBytes; at += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(first) + at, 0, 4 - kLevel);
  }
}

template <Index kBytes>
CLIFFLESS_INLINE void prefetch_bytes(const void* first, bool into_l1) {
  into_l1 ? prefetch_bytes<kBytes, 1>(first) : prefetch_bytes<kBytes>(first);
}

template <class V, int kRows, int kCols>
struct Tile {
  using Reg = typename V::Reg;

  Reg accumulators[kRows][kCols];

  /// Calls visit(sum, row, column) for every register.
  template <class Visit>
  CLIFFLESS_INLINE void each(Visit visit) {
    CLIFFLESS_UNROLL
    for (int i = 0; i < kRows; ++i) {
      CLIFFLESS_UNROLL
      for (int j = 0; j < kCols; ++j) visit(accumulators[i][j], i, j);
    }
  }

  CLIFFLESS_INLINE void clear() {
    each([](Reg& sum, int, int) CLIFFLESS_LAMBDA { sum = V::splat(0); });
  }

  /// accumulators[i][j] += a(i) · b(j). The shorter side stays in registers while the longer passes
  /// by. A tile that is live beside others has its own `first_slot`: see `V::accumulate`.
  template <class LoadA, class LoadB>
  CLIFFLESS_INLINE void add_outer_product(LoadA a, LoadB b, int first_slot = 0) {
    constexpr bool kHoldB = kCols <= kRows;
    constexpr int kHeld = kHoldB ? kCols : kRows;
    Reg held[kHeld];
    CLIFFLESS_UNROLL
    for (int h = 0; h < kHeld; ++h) held[h] = kHoldB ? b(h) : a(h);
    CLIFFLESS_UNROLL
    for (int p = 0; p < kRows + kCols - kHeld; ++p) {
      const Reg passing = kHoldB ? a(p) : b(p);
      CLIFFLESS_UNROLL
      for (int h = 0; h < kHeld; ++h) {
        Reg& sum = kHoldB ? accumulators[p][h] : accumulators[h][p];
        sum = kHeld > 1 || kKr<V> > 1
                  ? V::accumulate(held[h], passing, sum, first_slot + p * kHeld + h)
                  : V::fma(held[h], passing, sum);
      }
    }
  }
};

/// Calls function(std::integral_constant<int, n>) for a run-time n from 1 to kMost.
template <int kMost, class Function>
CLIFFLESS_INLINE void with_constant(Index n, Function function) {
  if constexpr (kMost > 1) {
    if (n < kMost) return with_constant<kMost - 1>(n, function);
  }
  function(std::integral_constant<int, kMost>{});
}

}  // namespace cliffless::cpu
