// The GEMM micro-kernel: an MR x NR tile of C stays in registers while elements of A are broadcast
// against vectors of B. It reads packed panels and plain row-major matrices alike.
#pragma once

#include "cpu/kernels/complex.hpp"
#include "cpu/kernels/edge.hpp"

namespace cliffless::cpu {

/// `S` is the storage type of B. With two parts the product is complex, and each row has two of
/// sums.
template <class L, class T, class S, int kParts = 1>
class Gemm {
  using V = VectorOf<L, T>;
  static constexpr int kPanelVectors = L::kGemmVectors;
  static constexpr int kPanelWidth = kPanelVectors * V::kLanes;
  static constexpr bool kPaired = std::is_same_v<S, Paired>;
  /// A step is one instruction for each accumulator, and takes KR terms.
  static constexpr int kUnroll = Lookahead::kTurnTerms / kKr<V>;
  static constexpr int kStepsARow = kStepsPerRow<V, kPaired>;
  static constexpr int kMr = L::kGemmMr / kParts;
  static constexpr int kTallRows = 8 / kParts;

  /// A tile of few rows spans several panels, or its FMAs would wait for each other.
  static constexpr int wide_vectors(int rows) {
    const int vectors = L::kGemmMr * kPanelVectors / (rows * kParts);
    return (vectors < 8 ? vectors : 8) / kPanelVectors * kPanelVectors;
  }

  /// Rows of A, addressed in threes from one pointer so that a tall tile needs few registers.
  template <int kRows>
  struct Rows {
    const T* thirds[(kRows + 2) / 3];
    Index stride;

    CLIFFLESS_INLINE Rows(const T* first, Index row_stride) : stride(row_stride) {
      CLIFFLESS_UNROLL
      for (int i = 0; i < kRows; i += 3) thirds[i / 3] = first + i * stride;
    }
    CLIFFLESS_INLINE T at(int sums_row, int k) const {
      const int i = sums_row / kParts;
      // As a member, `k` stays a displacement; added to the pointer it would join the stride.
      struct [[gnu::packed, gnu::may_alias]] Run {
        T elements[kUnroll][kParts];
      };
      return reinterpret_cast<const Run*>(thirds[i / 3] + i % 3 * stride)
          ->elements[k][sums_row % kParts];
    }
    CLIFFLESS_INLINE void advance(int steps) {
      CLIFFLESS_UNROLL
      for (int i = 0; i < kRows; i += 3)
        thirds[i / 3] = opaque(thirds[i / 3] + Index{steps} * kParts);
    }
  };

  /// A ragged last vector can reach back into the one before it, if they share a panel.
  static constexpr bool overlaps(int vectors) { return (vectors - 1) % kPanelVectors != 0; }

  /// The columns of B under a tile. kDense: the rows of a panel follow each other with no gap.
  /// kRagged: the last vector may be short.
  template <int kVectors, bool kDense, bool kRagged>
  struct Columns {
    const S* row;
    Index row_stride;
    Index panel_stride;
    /// Minus the lanes that the last vector lacks.
    Index back;

    CLIFFLESS_INLINE typename V::Reg at(int j, int k) const {
      const Index within =
          (kDense ? k / kStepsARow * kPanelWidth : 0) + j % kPanelVectors * V::kLanes;
      const S* p = row + j / kPanelVectors * panel_stride + (kPaired ? 2 : 1) * within;
      if constexpr (kPaired) {
        return load_paired<V>(p, k % 2 != 0);
      } else {
        if (!kRagged || j + 1 < kVectors) return V::load(p);
        return overlaps(kVectors) ? V::load(p + back)
                                  : V::load_first(p, static_cast<int>(back) + V::kLanes);
      }
    }
    CLIFFLESS_INLINE void end_step() {
      if constexpr (!kDense) row = opaque(row + row_stride);
    }
    CLIFFLESS_INLINE void advance(int steps) {
      if constexpr (kDense) row = opaque(row + steps * kKr<V> * kPanelWidth);
    }
  };

  template <int kSteps, class AnyTile, class A, class B>
  CLIFFLESS_INLINE static void take_steps(AnyTile& tile, A& a, B& b) {
    CLIFFLESS_UNROLL
    for (int k = 0; k < kSteps; ++k) {
      tile.add_outer_product([&](int i) CLIFFLESS_LAMBDA { return V::splat(a.at(i, k)); },
                             [&](int j) CLIFFLESS_LAMBDA { return b.at(j, k); });
      b.end_step();
    }
    a.advance(kSteps);
    b.advance(kSteps);
  }

  /// Computes the tiles of kRows x kVectors in row `i` and columns [first, end), for all of K, in
  /// each repeat.
  template <int kRows, int kVectors, bool kDense, bool kRagged>
  [[gnu::noinline]] static void tiles(const Block<T>& block, Index i, Index first, Index end,
                                      Lookahead* ahead) {
    constexpr Index kWidth = Index{kVectors} * V::kLanes;
    const T* rows = block.a + i * block.a_stride;
    const auto* columns = static_cast<const S*>(block.b.data);
    T* sums = block.c.data + i * block.c.row_stride;
    for (Index j = first, done = 0;;) {
      const auto last = static_cast<int>(lesser(end - j - (kWidth - V::kLanes), V::kLanes));
      Rows<kRows> a(rows, block.a_stride);
      Columns<kVectors, kDense, kRagged> b{columns + j / kPanelWidth * block.b.panel_stride,
                                           block.b.row_stride, block.b.panel_stride,
                                           last - V::kLanes};
      T* c = sums + j;
      Fetches fetches;
      if (ahead != nullptr) {
        fetches = Fetches(*ahead);
        // A tile that spans several panels takes the shares of all.
        constexpr int kPanels = ceil_div(kVectors, kPanelVectors);
        if constexpr (kPanels > 1) {
          fetches.end = fetches.next + lesser(ahead->end - fetches.next, kPanels * ahead->per_tile);
          fetches.per_turn *= kPanels;
        }
        prefetch_tile<kRows, kWidth>(c, block.c.row_stride);
      }
      for (Index k = 0; k < block.k; k += kChunk) {
        Tile<V, kRows * kParts, kVectors> tile;
        tile.clear();
        Index left = ceil_div(lesser(block.k - k, kChunk), kKr<V>);
        for (; left >= kUnroll; left -= kUnroll) {
          fetches.take_turn();
          take_steps<kUnroll>(tile, a, b);
        }
        for (; left >= kStepsARow; left -= kStepsARow) take_steps<kStepsARow>(tile, a, b);
        if (kStepsARow > 1 && left > 0) take_steps<1>(tile, a, b);
        finish_tile<L, kParts, kRagged && overlaps(kVectors)>(
            tile, block.merge, c, block.c.row_stride, block.c.alpha, k == 0 ? block.c.beta : T{1},
            kRagged || !std::is_same_v<S, T> ? last : V::kLanes);
      }
      if (ahead != nullptr) ahead->next = fetches.next;
      if ((j += kWidth) < end) continue;
      if (block.repeat == nullptr || ++done == block.repeat->count) return;
      j = first;
      rows = moved(rows, block.repeat->a);
      columns = moved(columns, block.repeat->b);
      sums = moved(sums, block.repeat->c);
    }
  }

  template <int kRows, bool kDense>
  CLIFFLESS_INLINE static void band(const Block<T>& block, Index i, Lookahead* ahead) {
    constexpr int kWide = wide_vectors(kRows);
    const Index whole = block.n - block.n % (Index{kWide} * V::kLanes);
    if constexpr (!kDense && V::kLanes > 1 && overlaps(kWide)) {
      // Whole tiles overlap by nothing, so one call does for all.
      if (block.n - whole > (kWide - 1) * V::kLanes)
        return tiles<kRows, kWide, false, true>(block, i, 0, block.n, ahead);
    }
    if (whole > 0) tiles<kRows, kWide, kDense, false>(block, i, 0, whole, ahead);
    if (whole == block.n) return;
    // One tile for the rest: in several, each would wait for its own few sums.
    with_constant<kWide>(ceil_div(block.n - whole, V::kLanes), [&](auto n) CLIFFLESS_LAMBDA {
      constexpr bool kRagged = std::is_same_v<S, T> && V::kLanes > 1;
      tiles<kRows, n, !std::is_same_v<S, T>, kRagged>(block, i, whole, block.n, ahead);
    });
  }

  static void bands(const Block<T>& block, Lookahead* ahead) {
    Index i = 0;
    if constexpr (std::is_same_v<S, T> && kMr < kTallRows && V::kLanes > 1) {
      // One vector wide, a tile needs more rows to keep the FMA units busy.
      for (; block.n <= V::kLanes && i + kTallRows <= block.m; i += kTallRows) {
        block.n == V::kLanes ? tiles<kTallRows, 1, false, false>(block, i, 0, block.n, ahead)
                             : tiles<kTallRows, 1, false, true>(block, i, 0, block.n, ahead);
      }
      if (kParts == 1 && block.n <= V::kLanes && block.m - i == kTallRows - 1)
        return tiles<kTallRows - 1, 1, false, true>(block, i, 0, block.n, ahead);
    }
    while (i < block.m) {
      // The last two bands share what is left, so that neither is very short.
      const Index left = block.m - i;
      const Index rows = left >= Index{2} * kMr ? kMr : left > kMr ? (left + 1) / 2 : left;
      with_constant<kMr>(rows, [&](auto n) CLIFFLESS_LAMBDA {
        if constexpr (!std::is_same_v<S, T>) {
          band<n, true>(block, i, ahead);
        } else if (n == kMr && block.b.row_stride == kPanelWidth) {
          band<n, n == kMr>(block, i, ahead);
        } else {
          band<n, false>(block, i, ahead);
        }
      });
      i += rows;
    }
  }

  [[gnu::noinline]] static void bands_and_edge(const Block<T>& block, Index cols) {
    // In stretches, which leave their rows of A in the cache for the edge.
    constexpr Index kStretch = 48;
    Block<T> part = block;
    const Index j = part.n -= cols;
    const T* panel = static_cast<const T*>(block.b.data) + j / kPanelWidth * block.b.panel_stride;
    for (Index left = block.m; left > 0; left -= part.m) {
      part.m = left < 2 * kStretch ? left : kStretch;
      if (j > 0) bands(part, nullptr);
      Edge<L>::run(part, panel + j % kPanelWidth, cols);
      if (part.m == left) return;
      part.a += part.m * part.a_stride;
      part.c.data += part.m * part.c.row_stride;
    }
  }

 public:
  static void run(const Block<T>& block, Lookahead* ahead) {
    if constexpr (std::is_same_v<S, T> && kParts == 1 && kMostEdgeCols<L, T> != 0) {
      if (const Index cols = edge_columns({V::kLanes, kMr, kPanelWidth, kMostEdgeCols<L, T>},
                                          block.m, block.n, block.k, block.a_stride);
          cols > 0 && ahead == nullptr)
        return bands_and_edge(block, cols);
    }
    bands(block, ahead);
  }
};

}  // namespace cliffless::cpu
