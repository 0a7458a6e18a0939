// The last few columns of a GEMM, for which a vector of columns would be mostly empty. Here each
// lane has a row of C instead, and A is transposed on its way into the registers. The sums have
// the order, and so the bits, of `Gemm`'s.
#pragma once

#include "cpu/kernels/epilogue.hpp"

namespace cliffless::cpu {

template <class L, class T>
inline constexpr int kMostEdgeCols = 0;
/// With more columns, a vector of them costs no more than the transpositions.
template <class L, class T>
requires requires { VectorOf<L, T>::load_columns; }
inline constexpr int kMostEdgeCols<L, T> = L::F32::kLanes == 8 ? 3 : 4;

template <class L>
class Edge {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  static constexpr Index kLanes = V::kLanes;
  /// The terms that `V::load_columns` gives.
  static constexpr int kTerms = 4;

  struct Operands {
    const float* a;
    const float* b;
    float* c;
  };

  /// kGroups vectors of rows from row `first`. The last may overlap the rows before it.
  template <int kGroups, int kCols>
  [[gnu::noinline]] static void tile(const Block<float>& block, Operands at, Index first) {
    const Index last = lesser(first + (kGroups - 1) * kLanes, block.m - kLanes);
    const auto row_of = [&](int group) CLIFFLESS_LAMBDA {
      return group + 1 < kGroups ? first + group * kLanes : last;
    };
    const Index a_stride = block.a_stride;
    const Index b_stride = block.b.row_stride;
    for (Index k = 0; k < block.k;) {
      const float beta = k == 0 ? block.c.beta : 1;
      const Index end = lesser(k + kChunk, block.k);
      Tile<V, kGroups, kCols> sums;
      sums.clear();
      // Adds terms [from + skipped, from + kTerms).
      const auto add = [&](Index from, Index skipped) CLIFFLESS_LAMBDA {
        CLIFFLESS_UNROLL
        for (int group = 0; group < kGroups; ++group) {
          Reg columns[kTerms];
          V::load_columns(opaque(at.a + row_of(group) * a_stride + from), a_stride, columns);
          const float* b = afresh(at.b + from * b_stride);
          CLIFFLESS_UNROLL
          for (int term = 0; term < kTerms; ++term, b += b_stride) {
            if (term < skipped) continue;
            CLIFFLESS_UNROLL
            for (int j = 0; j < kCols; ++j) {
              Reg& sum = sums.accumulators[group][j];
              sum = V::fma(columns[term], V::splat(read_as<float>(b + j)), sum);
            }
          }
        }
      };
      for (; k + kTerms <= end; k += kTerms) add(k, 0);
      if (k < end) add(end - kTerms, k + kTerms - end);
      k = end;

      float columns[kCols][kGroups * kLanes];
      sums.each([&](Reg& sum, int group, int j)
                    CLIFFLESS_LAMBDA { V::store(columns[j] + (row_of(group) - row_of(0)), sum); });
      const float alpha = block.c.alpha;
      const Index stride = block.c.row_stride;
      const auto update = [&](float scale) CLIFFLESS_LAMBDA {
        float* c = at.c + first * stride;
        for (Index i = first - row_of(0); i < last + kLanes - row_of(0); ++i, c += stride) {
          CLIFFLESS_UNROLL
          for (int j = 0; j < kCols; ++j) update_scalar<L>(columns[j][i], c + j, alpha, scale);
        }
      };
      beta == 0 ? update(0) : update(beta);
    }
  }

 public:
  /// The `count` columns after the block's own, of which `b` is the top.
  static void run(const Block<float>& block, const float* b, Index count) {
    const Repeat repeat = block.repeat != nullptr ? *block.repeat : Repeat{};
    with_constant<kMostEdgeCols<L, float>>(count, [&](auto cols) CLIFFLESS_LAMBDA {
      constexpr int kGroups = 3 * cols + 2 * kTerms <= L::kRegisters ? 3 : 2;
      for (Index done = 0; done < repeat.count; ++done) {
        const Operands at{moved(block.a, done * repeat.a), moved(b, done * repeat.b),
                          moved(block.c.data + block.n, done * repeat.c)};
        for (Index i = 0; i < block.m; i += kGroups * kLanes) {
          with_constant<kGroups>(ceil_div(block.m - i, kLanes), [&](auto groups) CLIFFLESS_LAMBDA {
            tile<groups, cols>(block, at, i);
          });
        }
      }
    });
  }
};

}  // namespace cliffless::cpu
