// Few rows of A times a B whose columns are contiguous, as a linear layer's weights are: a tile of
// dot products, each spread over the lanes of one register.
#pragma once

#include <utility>

#include "cpu/kernels/epilogue.hpp"

namespace cliffless::cpu {

template <class L, class T, class S>
class Dot {
  using V = VectorOf<L, T>;
  using Reg = typename V::Reg;
  static constexpr Index kLanes = V::kLanes;
  static constexpr int kStepsALine = static_cast<int>(lesser(kCacheLine / sizeof(S) / kLanes, 4));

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
    Tile<V, kRows, kCols> dots;
    dots.clear();
    const auto step = [&](Index at, auto load) CLIFFLESS_LAMBDA {
      dots.add_outer_product([&](int r) CLIFFLESS_LAMBDA { return load(a[r] + at); },
                             [&](int s) CLIFFLESS_LAMBDA { return load(b[s] + at); });
    };
    const auto whole = [](const auto* p) CLIFFLESS_LAMBDA { return V::load(p); };
    for (; k + kStepsALine * kLanes <= end; k += kStepsALine * kLanes) {
      if constexpr (L::kPrefetches && (kRows > 2 || sizeof(S) == 2)) {
        CLIFFLESS_UNROLL
        for (int s = 0; s < kCols; ++s) prefetch_bytes<1>(b[s] + k + 512 / sizeof(S));
      }
      CLIFFLESS_UNROLL
      for (int u = 0; u < kStepsALine; ++u) step(k + u * kLanes, whole);
    }
    for (; k + kLanes <= end; k += kLanes) step(k, whole);
    if (const auto rest = static_cast<int>(end - k); rest > 0) {
      step(k, [&](const auto* p) CLIFFLESS_LAMBDA { return V::load_first(p, rest); });
    }
    update(dots, block.c.data + i * block.c.row_stride + j, block.c.row_stride, block.n - j, apart,
           block.c.alpha, beta);
  }

  template <int kRows, int kCols>
  CLIFFLESS_INLINE static void update(Tile<V, kRows, kCols>& dots, T* c, Index stride, Index cols,
                                      Index apart, T alpha, T beta) {
    constexpr int kCount = kRows * kCols;
    CLIFFLESS_UNROLL
    for (int first = 0; first < kCount; first += 4) {
      Reg four[4];
      T sums[4];
      CLIFFLESS_UNROLL
      for (int q = 0; q < 4; ++q) {
        const int at = (first + q) % kCount;
        four[q] = dots.accumulators[at / kCols][at % kCols];
      }
      V::sum4(four, sums);
      CLIFFLESS_UNROLL
      for (int at = first; at < first + 4; ++at) {
        if (at < kCount && at % kCols * apart < cols) {
          update_scalar<L>(sums[at - first], c + at / kCols * stride + at % kCols * apart, alpha,
                           beta);
        }
      }
    }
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
  static constexpr int columns_for(int rows) { return rows * 5 + 1 <= L::kRegisters ? 4 : 3; }

  /// The same sums for two columns whose elements alternate.
  static void run_two_columns(const Block<T>& block) {
    const auto* b = static_cast<const S*>(block.b.data);
    for (Index first = 0; first < block.k; first += kDotChunk) {
      const Index end = lesser(first + kDotChunk, block.k);
      for (Index i = 0; i < block.m; ++i) {
        const T* a = block.a + i * block.a_stride;
        Tile<V, 1, 2> dots;
        dots.clear();
        const auto step = [&](Reg terms, Reg low, Reg high) CLIFFLESS_LAMBDA {
          constexpr std::make_integer_sequence<int, kLanes> kEach;
          dots.accumulators[0][0] =
              V::fma(terms, alternate<0>(low, high, kEach), dots.accumulators[0][0]);
          dots.accumulators[0][1] =
              V::fma(terms, alternate<1>(low, high, kEach), dots.accumulators[0][1]);
        };
        Index k = first;
        for (; k + kLanes <= end; k += kLanes)
          step(V::load(a + k), V::load(b + 2 * k), V::load(b + 2 * k + kLanes));
        if (const Index rest = end - k; rest > 0) {
          using Memory = Access<L, T>;
          step(Memory::load_up_to(a + k, rest), Memory::load_up_to(b + 2 * k, 2 * rest),
               2 * rest > kLanes ? Memory::load_up_to(b + 2 * k + kLanes, 2 * rest - kLanes)
                                 : V::splat(0));
        }
        update(dots, block.c.data + i * block.c.row_stride, 0, 2, 1, block.c.alpha,
               first == 0 ? block.c.beta : T{1});
      }
    }
  }

  static void run(const Block<T>& block) {
    with_constant<L::kDotMr>((block.m - 1) % L::kDotMr + 1, [&](auto rest) CLIFFLESS_LAMBDA {
      if (block.m > L::kDotMr) return all_tiles<L::kDotMr, rest>(block);
      all_tiles<0, rest>(block);
    });
  }
};

}  // namespace cliffless::cpu
