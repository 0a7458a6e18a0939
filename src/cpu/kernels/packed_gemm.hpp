// The packed GEMM micro-kernel, for large products. Both operands are packed, so its loop has only
// loads at fixed offsets and FMAs, and its MR x NR tile is the shape that needs the fewest loads.
#pragma once

#include "cpu/kernels/complex.hpp"
#include "cpu/kernels/strassen.hpp"

namespace cliffless::cpu {

/// With two parts the product is complex, and each row of C has two of sums.
template <class L, class T, int kParts = 1>
class PackedGemm {
  using V = VectorOf<L, T>;
  static constexpr int kMr = L::kPackedMr;
  /// A step is one instruction for each accumulator, and takes KR terms.
  static constexpr int kUnroll = Lookahead::kTurnTerms / kKr<V>;

 public:
  /// A is packed a whole vector of rows at a time, so tiles may share a panel.
  static constexpr int kPanelRows = kMr > V::kLanes ? kMr : V::kLanes;
  static constexpr int kNr = L::kPackedVectors * V::kLanes;

  static void run(const Block<T>& block, Lookahead& ahead) {
    with_constant<L::kPackedVectors>(ceil_div(block.n, V::kLanes),
                                     [&](auto n) CLIFFLESS_LAMBDA { tiles<n>(block, 0, ahead); });
  }

  /// The first tile packs B as it goes, in issue slots that its FMAs leave idle.
  template <class S>
  static void run_packing(const Block<T>& block, const Unpacked& source, Lookahead& ahead) {
    const S* from[L::kPackedVectors];
    CLIFFLESS_UNROLL
    for (int j = 0; j < L::kPackedVectors; ++j) from[j] = static_cast<const S*>(source.vectors[j]);
    const Index stride = source.row_stride;
    Index row = 0;
    constexpr bool kPaired = std::is_same_v<S, Paired>;
    constexpr int kStepsARow = kStepsPerRow<V, kPaired>;
    tile<L::kPackedVectors, kStepsARow>(
        block, 0, ahead, [&](const T* packed, int j, int k) CLIFFLESS_LAMBDA {
          typename V::Reg v;
          if constexpr (kPaired) {
            v = load_paired<V>(from[j] + row, k % 2 != 0);
          } else {
            v = V::load(from[j] + row);
          }
          V::store(const_cast<T*>(packed), v);
          if (j + 1 == L::kPackedVectors && (k + 1) % kStepsARow == 0) row = opaque(row + stride);
          return v;
        });
    tiles<L::kPackedVectors>(block, kMr, ahead);
  }

  static void run_strassen(const Block<T>& block, const OutputUpdates<T>& outputs,
                           Lookahead& ahead) {
    with_constant<L::kPackedVectors>(ceil_div(block.n, V::kLanes), [&](auto n) CLIFFLESS_LAMBDA {
      outputs.complex ? strassen_tiles<n, 2>(block, outputs, ahead)
                      : strassen_tiles<n, 1>(block, outputs, ahead);
    });
  }

 private:
  static constexpr auto kLoad = [](const T* packed, int /*j*/, int /*k*/)
                                    CLIFFLESS_LAMBDA { return V::load(packed); };

  /// A tile's way along K.
  struct Walk {
    const T* a;
    const T* b;
    Fetches fetches;
    Index within = 0;

    CLIFFLESS_INLINE Walk(const Block<T>& block, Index i, Index k, const Lookahead& ahead)
        : a(block.a + i / kPanelRows * block.a_stride + k * kPanelRows + i % kPanelRows),
          b(static_cast<const T*>(block.b.data) + k * kNr),
          fetches(ahead) {}

    /// kGentle prefetches at half the pace, which leaves room for what `also` fetches at each turn.
    /// `load_b` is told each step's place in its group of kStepsARow.
    template <bool kGentle, int kStepsARow = 1, int kRows, int kVectors, class LoadB, class Also>
    CLIFFLESS_INLINE void add_to(Tile<V, kRows, kVectors>& sums, Index left, LoadB load_b,
                                 Also also) {
      const auto take_steps = [&]<int kSteps>() CLIFFLESS_LAMBDA {
        CLIFFLESS_UNROLL
        for (int k = 0; k < kSteps; ++k) {
          sums.add_outer_product(
              [&](int r) CLIFFLESS_LAMBDA { return V::splat(a[k * kPanelRows + r]); },
              [&](int j) CLIFFLESS_LAMBDA { return load_b(b + k * kNr + j * V::kLanes, j, k); });
        }
        a = opaque(a + kSteps * kPanelRows);
        b = opaque(b + kSteps * kNr);
      };
      for (; left >= kUnroll; left -= kUnroll) {
        also();
        if constexpr (!kGentle) {
          fetches.take_turn();
        } else if (fetches.next != fetches.end) {
          constexpr Index kHalf = Lookahead::kBytes / 2;
          prefetch_bytes<kHalf>(*fetches.next + within);
          fetches.next += (within ^= kHalf) == 0 ? 1 : 0;
        }
        take_steps.template operator()<kUnroll>();
      }
      for (; left >= kStepsARow; left -= kStepsARow) take_steps.template operator()<kStepsARow>();
      if (kStepsARow > 1 && left > 0) take_steps.template operator()<1>();
    }
  };

  template <int kVectors, int kSpread>
  [[gnu::noinline]] static void strassen_tiles(const Block<T>& block,
                                               const OutputUpdates<T>& outputs, Lookahead& ahead) {
    constexpr Index kCols = Index{kSpread} * kVectors * V::kLanes;
    // As far down as every output has whole tiles that are simply added or stored.
    Index plain_rows = V::kLanes > 1 ? block.m : 0;
    for (int s = 0; s < outputs.count; ++s) {
      const OutputUpdate<T>& output = outputs.each[s];
      const bool plain = output.cols == kCols && (output.beta == 0 || output.beta == 1);
      plain_rows = lesser(plain_rows, plain ? output.rows : 0);
    }
    // The panel is taken a chunk at a time, which stays in L1, and the next one is fetched
    // meanwhile.
    alignas(kCacheLine) T waiting[kMostStrassenRows * kNr];
    const Index tiles = ceil_div(block.m, kMr);
    const Index pace = ceil_div(Index{sizeof(T)} * kUnroll * kNr, tiles);
    const Index depth = even_piece(block.k, kChunk, kUnroll);
    const auto* upcoming =
        reinterpret_cast<const std::byte*>(static_cast<const T*>(block.b.data) + depth * kNr);
    for (Index k = 0; k < block.k; k += depth) {
      const Index length = lesser(block.k - k, depth);
      const bool last = k + depth >= block.k;
      // Each output is prefetched before a stretch of its own: all at once, they would stall the
      // loads.
      const Index stretch = last ? round_up(ceil_div(length, outputs.count), kUnroll) : length;
      for (Index i = 0; i < block.m; i += kMr) {
        T* held = waiting + i * kNr;
        Tile<V, kMr, kVectors> sums;
        if (k == 0) {
          sums.clear();
        } else {
          sums.each([&](auto& sum, int r, int j)
                        CLIFFLESS_LAMBDA { sum = V::load(held + r * kNr + j * V::kLanes); });
        }
        Walk walk(block, i, k, ahead);
        for (Index s = 0, left = length; left > 0; ++s, left -= stretch) {
          const OutputUpdate<T>& output = outputs.each[s];
          if (last)
            prefetch_tile<kMr, kCols>(output.data + i * output.row_stride, output.row_stride);
          walk.template add_to<true>(sums, lesser(left, stretch), kLoad, [&]() CLIFFLESS_LAMBDA {
            prefetch_bytes<1>(upcoming);
            upcoming += pace;
          });
        }
        ahead.next = walk.fetches.next;
        if constexpr (V::kLanes > 1) {
          if (last && i + kMr <= plain_rows) {
            update_whole_outputs<L, kSpread>(sums, outputs, i);
            continue;
          }
        }
        sums.each([&](auto& sum, int r, int j)
                      CLIFFLESS_LAMBDA { V::store(held + r * kNr + j * V::kLanes, sum); });
        if (last) update_outputs<L, T>(held, kMr, kNr, outputs, i);
      }
    }
  }

  template <int kVectors>
  [[gnu::noinline]] static void tiles(const Block<T>& block, Index first_row, Lookahead& ahead) {
    Index i = first_row;
    // A dot product's latency is longer than an FMA's, and one vector's MR sums cannot hide it.
    if constexpr (kVectors == 1 && kKr<V> != 1) {
      for (; i + kMr < block.m * kParts; i += kPanelRows)
        tile<1, 1, kPanelRows>(block, i, ahead, kLoad);
    }
    for (; i < block.m * kParts; i += kMr) tile<kVectors>(block, i, ahead, kLoad);
  }

  template <int kVectors, int kStepsARow = 1, int kRows = kMr, class LoadB>
  CLIFFLESS_INLINE static void tile(const Block<T>& block, Index i, Lookahead& ahead,
                                    LoadB load_b) {
    const Index stride = block.c.row_stride;
    T* c = block.c.data + i / kParts * stride;
    prefetch_tile<kRows / kParts, kVectors * V::kLanes>(c, stride);
    Tile<V, kRows, kVectors> sums;
    sums.clear();
    Walk walk(block, i, 0, ahead);
    walk.template add_to<false, kStepsARow>(sums, ceil_div(block.k, kKr<V>), load_b,
                                            []() CLIFFLESS_LAMBDA {});
    ahead.next = walk.fetches.next;
    finish_tile<L, kParts>(sums, block.merge, c, stride, block.c.alpha, block.c.beta,
                           block.n - Index{kVectors - 1} * V::kLanes, block.m - i / kParts);
  }
};

}  // namespace cliffless::cpu
