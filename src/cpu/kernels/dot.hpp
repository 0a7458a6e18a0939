// Few rows of A times a B whose columns are contiguous, as a linear layer's weights are: a tile of
// dot products, each spread over the lanes of one register.
#pragma once

#include <utility>

#include "cpu/kernels/complex.hpp"

namespace cliffless::cpu {

/// Each dot product has kFold registers, which take its vectors of terms in turn.
template <class L, class T, class S, int kFold = 1>
class Dot {
  using V = VectorOf<L, T>;
  using Reg = typename V::Reg;
  static constexpr Index kLanes = V::kLanes;
  static constexpr int kMr = kFold == 1 ? L::kDotMr : 2;
  static constexpr int kStepsALine = static_cast<int>(lesser(kCacheLine / sizeof(S) / kLanes, 4));
  static_assert(kStepsALine % kFold == 0);

  template <int kRows, int kCols>
  struct Dots {
    Tile<V, kRows, kCols> folds[kFold];

    CLIFFLESS_INLINE Dots() {
      CLIFFLESS_UNROLL
      for (auto& fold : folds) fold.clear();
    }

    /// Calls visit(row, column, sum) for each, with its lanes added as if they were one vector.
    template <class Visit>
    CLIFFLESS_INLINE void each_sum(Visit visit) {
      constexpr int kCount = kRows * kCols;
      constexpr int kHalf = (kFold + 1) / 2;
      CLIFFLESS_UNROLL
      for (int first = 0; first < kCount; first += 4) {
        T sums[kHalf][4];
        CLIFFLESS_UNROLL
        for (int f = 0; f < kHalf; ++f) {
          Reg four[4];
          CLIFFLESS_UNROLL
          for (int q = 0; q < 4; ++q) {
            const int at = (first + q) % kCount;
            four[q] = folds[f].accumulators[at / kCols][at % kCols];
            if constexpr (kFold > 1)
              four[q] = V::add(four[q], folds[f + kHalf].accumulators[at / kCols][at % kCols]);
          }
          V::sum4(four, sums[f]);
        }
        CLIFFLESS_UNROLL
        for (int q = 0; q < 4; ++q) {
          if (const int at = first + q; at < kCount)
            visit(at / kCols, at % kCols,
                  kHalf == 1 ? sums[0][q] : sums[0][q] + sums[kHalf - 1][q]);
        }
      }
    }
  };

  /// Any count, of which those under 1 read nothing.
  template <class Element>
  CLIFFLESS_INLINE static Reg load_up_to(const Element* p, Index count) {
    return count > 0 ? Access<L, T>::load_up_to(p, count) : V::splat(0);
  }

  /// Terms [k, end) of rows `i` onwards, against column `j` of each of kCols stretches of B. So
  /// each stream runs on into the next tile's, and the hardware's prefetches need not start afresh.
  template <int kRows, int kCols>
  CLIFFLESS_INLINE static void tile(const Block<T>& block, Index i, Index j, Index k, Index end) {
    const Index apart = ceil_div(block.n, kCols);
    const T* a[kRows];
    const S* b[kCols];
    CLIFFLESS_UNROLL
    for (int r = 0; r < kRows; ++r) a[r] = block.a + (i + r) * block.a_stride;
    // Past the edge a tile repeats the last column, and drops the result.
    CLIFFLESS_UNROLL
    for (int s = 0; s < kCols; ++s) {
      b[s] = static_cast<const S*>(block.b.data) +
             lesser(j + s * apart, block.n - 1) * block.b.row_stride;
    }
    const T beta = k == 0 ? block.c.beta : T{1};
    const Index ahead = block.prefetch.distance / Index{sizeof(S)};
    const bool into_l1 = block.prefetch.into_l1;
    Dots<kRows, kCols> dots;
    const auto step = [&](int u, auto load) CLIFFLESS_LAMBDA {
      const Index at = k + u * kLanes;
      dots.folds[u % kFold].add_outer_product(
          [&](int r) CLIFFLESS_LAMBDA { return load(a[r] + at); },
          [&](int s) CLIFFLESS_LAMBDA { return load(b[s] + at); }, u % kFold * kRows * kCols);
    };
    const auto whole = [](const auto* p) CLIFFLESS_LAMBDA { return V::load(p); };
    for (; k + kStepsALine * kLanes <= end; k += kStepsALine * kLanes) {
      if constexpr (L::kPrefetches && (kRows > 2 || sizeof(S) == 2)) {
        const Index later = opaque(k + ahead);
        const auto fetch = [&](bool near) CLIFFLESS_LAMBDA {
          CLIFFLESS_UNROLL
          for (int s = 0; s < kCols; ++s) prefetch_bytes<1>(b[s] + later, near);
        };
        into_l1 ? fetch(true) : fetch(false);
      }
      CLIFFLESS_UNROLL
      for (int u = 0; u < kStepsALine; ++u) step(u, whole);
    }
    for (; k + kFold * kLanes <= end; k += kFold * kLanes) {
      CLIFFLESS_UNROLL
      for (int u = 0; u < kFold; ++u) step(u, whole);
    }
    if (k < end) {
      CLIFFLESS_UNROLL
      for (int u = 0; u < kFold; ++u) {
        const Index rest = end - k - u * kLanes;
        step(u, [&](const auto* p) CLIFFLESS_LAMBDA {
          return kFold == 1 ? V::load_first(p, static_cast<int>(rest)) : load_up_to(p, rest);
        });
      }
    }
    T* c = block.c.data + i * block.c.row_stride + j;
    const Index stride = block.c.row_stride;
    const Index cols = block.n - j;
    const T alpha = block.c.alpha;
    dots.each_sum([&](int r, int s, T sum) CLIFFLESS_LAMBDA {
      if (s * apart < cols) update_scalar<L>(sum, c + r * stride + s * apart, alpha, beta);
    });
  }

  /// The sums of kTogether chunks of `length` terms, from chunk `first` and `apart` chunks apart,
  /// for one column of kRows rows. add(sums, at, load) adds the vector of terms from `at`.
  template <int kRows, int kTogether, class Add>
  CLIFFLESS_INLINE static void sum_chunks(Index first, Index apart, Index length, T (*sums)[kRows],
                                          Add add) {
    Dots<kTogether, kRows> dots;
    const auto step = [&](Index k, auto load) CLIFFLESS_LAMBDA {
      CLIFFLESS_UNROLL
      for (int chunk = 0; chunk < kTogether; ++chunk) {
        CLIFFLESS_UNROLL
        for (int u = 0; u < kFold; ++u) {
          add(dots.folds[u].accumulators[chunk],
              (first + chunk * apart) * kDotChunk + k + u * kLanes,
              [&](const auto* p) CLIFFLESS_LAMBDA { return load(p, length - k - u * kLanes); });
        }
      }
    };
    Index k = 0;
    for (; k + kFold * kLanes <= length; k += kFold * kLanes)
      step(k, [](const auto* p, Index) CLIFFLESS_LAMBDA { return V::load(p); });
    if (k < length)
      step(k, [](const auto* p, Index count) CLIFFLESS_LAMBDA { return load_up_to(p, count); });
    dots.each_sum([&](int chunk, int row, T sum)
                      CLIFFLESS_LAMBDA { sums[chunk * apart][row] = sum; });
  }

  /// One column of kRows rows. It takes two chunks side by side, or its FMAs would wait for each
  /// other. They are far apart, so that each operand is two long streams.
  template <int kRows, class Add>
  CLIFFLESS_INLINE static void lone_column(Index terms, const Epilogue<T>& c, Add add) {
    constexpr Index kHeld = 256;
    T sums[kHeld][kRows];
    for (Index first = 0; first * kDotChunk < terms; first += kHeld) {
      const Index length = lesser(terms - first * kDotChunk, kHeld * kDotChunk);
      const Index half = length / kDotChunk / 2;
      for (Index i = 0; i < half; ++i)
        sum_chunks<kRows, 2>(first + i, half, kDotChunk, sums + i, add);
      for (Index i = 2 * half; i * kDotChunk < length; ++i)
        sum_chunks<kRows, 1>(first + i, 0, lesser(length - i * kDotChunk, kDotChunk), sums + i,
                             add);
      for (Index i = 0; i * kDotChunk < length; ++i) {
        const Index apart = (first + i) * c.chunk_stride;
        for (int row = 0; row < kRows; ++row) {
          update_scalar<L>(sums[i][row], c.data + apart + row * c.row_stride, c.alpha,
                           first + i == 0 || apart != 0 ? c.beta : T{1});
        }
      }
    }
  }

  [[gnu::noinline]] static void lone_dot(const Block<T>& block) {
    const T* a = block.a;
    const auto* b = static_cast<const S*>(block.b.data);
    lone_column<1>(block.k, block.c, [&](Reg(&sum)[1], Index at, auto load) CLIFFLESS_LAMBDA {
      sum[0] = V::fma(load(a + at), load(b + at), sum[0]);
    });
  }

  /// For bands of kRows rows and a last one of kRest. A chunk of B stays in L1 for all of them.
  template <int kRows, int kRest>
  [[gnu::noinline]] static void all_tiles(const Block<T>& block) {
    constexpr int kCols = columns_for(kRows > kRest ? kRows : kRest);
    for (Index j = 0; j * kCols < block.n; ++j) {
      for (Index k = 0; k < block.k; k += kDotChunk) {
        const Index end = lesser(k + kDotChunk, block.k);
        Index i = 0;
        if constexpr (kRows > 0) {
          for (; i + kRest < block.m; i += kRows) outlined<kRows, kCols>(block, i, j, k, end);
          outlined<kRest, kCols>(block, i, j, k, end);
        } else {
          tile<kRest, kCols>(block, i, j, k, end);
        }
      }
    }
  }

  template <int kRows, int kCols>
  [[gnu::noinline]] static void outlined(const Block<T>& block, Index i, Index j, Index k,
                                         Index end) {
    tile<kRows, kCols>(block, i, j, k, end);
  }

  /// Elements `kFirst`, kFirst + 2 ... of two vectors.
  template <int kFirst, int... kLane>
  CLIFFLESS_INLINE static Reg alternate(Reg a, Reg b,
                                        std::integer_sequence<int, kLane...> /*lanes*/) {
    if constexpr (kLanes == 1) {
      return kFirst == 0 ? a : b;
    } else if constexpr (requires { V::template alternate<kFirst>(a, b); }) {
      return V::template alternate<kFirst>(a, b);
    } else {
      return Reg{(Index{2} * kLane < kLanes ? a : b)[(Index{2} * kLane + kFirst) % kLanes]...};
    }
  }

 public:
  /// The most columns whose accumulators fit the registers beside the operands.
  static constexpr int columns_for(int rows) {
    return rows * (4 * kFold + 1) + 1 <= L::kRegisters ? 4 : 3;
  }

  /// The same sums for two columns whose elements alternate.
  static void run_two_columns(const Block<T>& block) {
    const auto* b = static_cast<const S*>(block.b.data);
    for (Index first = 0; first < block.k; first += kDotChunk) {
      const Index end = lesser(first + kDotChunk, block.k);
      for (Index i = 0; i < block.m; ++i) {
        const T* a = block.a + i * block.a_stride;
        Dots<1, 2> dots;
        const auto step = [&](int u, Reg terms, Reg low, Reg high) CLIFFLESS_LAMBDA {
          constexpr std::make_integer_sequence<int, kLanes> kEach;
          Reg(&sums)[2] = dots.folds[u].accumulators[0];
          sums[0] = V::fma(terms, alternate<0>(low, high, kEach), sums[0]);
          sums[1] = V::fma(terms, alternate<1>(low, high, kEach), sums[1]);
        };
        Index k = first;
        while (k + kFold * kLanes <= end) {
          CLIFFLESS_UNROLL
          for (int u = 0; u < kFold; ++u, k += kLanes)
            step(u, V::load(a + k), V::load(b + 2 * k), V::load(b + 2 * k + kLanes));
        }
        if (k < end) {
          CLIFFLESS_UNROLL
          for (int u = 0; u < kFold; ++u, k += kLanes) {
            step(u, load_up_to(a + k, end - k), load_up_to(b + 2 * k, 2 * (end - k)),
                 load_up_to(b + 2 * k + kLanes, 2 * (end - k) - kLanes));
          }
        }
        dots.each_sum([&](int /*row*/, int col, T sum) CLIFFLESS_LAMBDA {
          update_scalar<L>(sum, block.c.data + i * block.c.row_stride + col, block.c.alpha,
                           first == 0 ? block.c.beta : T{1});
        });
      }
    }
  }

  static void run_complex_vectors(const T* a, const T* z, Index terms, const Expansion<T>& how,
                                  const Epilogue<T>& c) {
    const typename Complex<L, T>::Expander expander(how);
    const auto sum = [&](auto first) CLIFFLESS_LAMBDA {
      lone_column<2>(terms, c, [&](Reg(&sums)[2], Index at, auto load) CLIFFLESS_LAMBDA {
        const Reg factors = load(a + at);
        const Reg w = first(load(z + at));
        sums[0] = V::fma(w, factors, sums[0]);
        sums[1] = V::fma(expander.second(w), factors, sums[1]);
      });
    };
    if (expander.turns) return sum([&](Reg v) CLIFFLESS_LAMBDA { return expander.turned(v); });
    sum([&](Reg v) CLIFFLESS_LAMBDA { return expander.unturned(v); });
  }

  static void run(const Block<T>& block) {
    if (block.m * block.n == 1) return lone_dot(block);
    with_constant<kMr>((block.m - 1) % kMr + 1, [&](auto rest) CLIFFLESS_LAMBDA {
      if (block.m > kMr) return all_tiles<kMr, rest>(block);
      all_tiles<0, rest>(block);
    });
  }
};

/// With a cache line of partial sums. Without FMA the bits differ anyway.
template <class L, class T, class S>
using ThinDot = Dot<L, T, S, L::kFused ? kCacheLine / sizeof(typename VectorOf<L, T>::Reg) : 1>;

}  // namespace cliffless::cpu
