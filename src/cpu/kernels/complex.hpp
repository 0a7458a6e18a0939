// What lets the real micro-kernels multiply complex numbers: see Merge and Expansion.
#pragma once

#include "cpu/kernels/epilogue.hpp"
#include "cpu/kernels/pairs.hpp"

namespace cliffless::cpu {

/// `apply_epilogue`, or with two parts the same after each pair of rows has been merged.
template <class L, int kParts, bool kOverlaps = false, class T, class V, int kRows, int kCols>
CLIFFLESS_INLINE void finish_tile(Tile<V, kRows, kCols>& tile, const Merge<T>* how, T* c,
                                  Index stride, T alpha, T beta, Index last,
                                  Index rows = kRows / kParts) {
  if constexpr (kParts == 1) {
    apply_epilogue<L, kOverlaps>(tile, c, stride, alpha, beta, last, rows);
  } else {
    using Reg = typename V::Reg;
    // With one lane, a number's parts lie in neighbouring registers.
    const auto pattern = [](Factor<T> z, int j) CLIFFLESS_LAMBDA {
      if constexpr (V::kLanes == 1) {
        return j % 2 == 0 ? z.re : z.im;
      } else {
        return Pairs<L, T>::repeated(z);
      }
    };
    const auto swapped = [](const Reg(&row)[kCols], int j) CLIFFLESS_LAMBDA {
      if constexpr (V::kLanes == 1) {
        return row[(j ^ 1) % kCols];
      } else {
        return Pairs<L, T>::swapped(row[j]);
      }
    };
    Tile<V, kRows / 2, kCols> merged;
    merged.each([&](Reg& z, int i, int j) CLIFFLESS_LAMBDA {
      z = V::fma(swapped(tile.accumulators[2 * i + 1], j), pattern(how->across, j),
                 V::mul(tile.accumulators[2 * i][j], pattern(how->straight, j)));
    });
    // Multiplying by a zero would make NaNs of infinities.
    if (how->complex_alpha.im != 0) {
      const Tile<V, kRows / 2, kCols> plain = merged;
      merged.each([&](Reg& z, int i, int j) CLIFFLESS_LAMBDA {
        z = V::fma(swapped(plain.accumulators[i], j),
                   pattern({-how->complex_alpha.im, how->complex_alpha.im}, j),
                   V::mul(z, V::splat(how->complex_alpha.re)));
      });
    }
    apply_epilogue<L, kOverlaps>(merged, c, stride, alpha, beta, last, rows);
  }
}

template <class L, class T>
class Complex {
  using P = Pairs<L, T>;
  using Reg = typename P::Reg;

 public:
  static void merge(const T* sums, Index stride, Index rows, Index cols, const Merge<T>& how,
                    const Epilogue<T>& c) {
    using V = VectorOf<L, T>;
    constexpr int kVectors = P::kLanes / V::kLanes;
    for (Index i = 0; i < rows; ++i) {
      for (Index at = 0; at < cols; at += P::kLanes) {
        Tile<V, 2, kVectors> tile;
        tile.each([&](auto& sum, int part, int j)
                      CLIFFLESS_LAMBDA { sum = V::load(sums + (2 * i + part) * stride + at + j); });
        finish_tile<L, 2>(tile, &how, c.data + i * c.row_stride + at, 0, c.alpha, c.beta,
                          cols - at);
      }
    }
  }

  /// An Expansion, in registers.
  struct Expander {
    Reg signs;
    Reg straight;
    Reg across;
    bool turns;

    CLIFFLESS_INLINE explicit Expander(const Expansion<T>& how) : turns(how.complex_alpha.im != 0) {
      const T way = how.backwards ? -1 : 1;
      const T flip = how.conjugate ? -1 : 1;
      signs = P::repeated({-way, way});
      straight = P::repeated({how.complex_alpha.re, flip * how.complex_alpha.re});
      across = P::repeated({-flip * how.complex_alpha.im, how.complex_alpha.im});
    }
    CLIFFLESS_INLINE Reg turned(Reg z) const {
      return P::fma(P::swapped(z), across, P::mul(z, straight));
    }
    /// An alpha that is real is applied later, so here it is 1.
    CLIFFLESS_INLINE Reg unturned(Reg z) const { return P::with_signs(z, straight); }
    CLIFFLESS_INLINE Reg first(Reg z) const { return turns ? turned(z) : unturned(z); }
    CLIFFLESS_INLINE Reg second(Reg w) const { return P::with_signs(P::swapped(w), signs); }
  };

  static void expand(T* x, Index stride, Index rows, Index cols, const Expansion<T>& how) {
    const Expander expander(how);
    for (; rows > 0; --rows, x += 2 * stride) {
      for (Index j = 0; j < cols; j += P::kLanes) {
        const Reg w = expander.first(P::load_up_to(x + j, cols - j));
        P::store(x + j, w);
        P::store(x + stride + j, expander.second(w));
      }
    }
  }

  static void scale(T* x, Index stride, Index rows, Index cols, Factor<T> factor) {
    const Reg across = P::repeated({-factor.im, factor.im});
    for (; rows > 0; --rows, x += stride) {
      for (Index j = 0; j < cols; j += P::kLanes) {
        const Reg z = P::load_up_to(x + j, cols - j);
        P::store_up_to(x + j, P::fma(P::swapped(z), across, P::mul(z, P::splat(factor.re))),
                       cols - j);
      }
    }
  }
};

}  // namespace cliffless::cpu
