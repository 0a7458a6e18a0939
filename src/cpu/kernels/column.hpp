// The micro-kernel for large products. Both operands are packed, so its loop has nothing in it but
// loads at fixed offsets and FMAs, and its tile is the shape that needs the fewest loads.
#pragma once

#include "cpu/kernels/blend.hpp"
#include "cpu/kernels/complex.hpp"

namespace cliffless::cpu {

/// With two parts the product is complex, and each row of C has two of sums.
template <class L, class T, int kParts = 1>
class Column {
  using V = VectorOf<L, T>;
  static constexpr int kRows = L::kColumnRows;
  static constexpr int kUnroll = 8;

 public:
  /// A is packed a whole vector of rows at a time, so tiles may share a panel.
  static constexpr int kPanelRows = kRows > V::kLanes ? kRows : V::kLanes;
  static constexpr int kWidth = L::kColumnVectors * V::kLanes;

  static void run(const Block<T>& block, Lookahead& ahead) {
    with_constant<L::kColumnVectors>(ceil_div(block.n, V::kLanes),
                                     [&](auto n) CLIFFLESS_LAMBDA { tiles<n>(block, 0, ahead); });
  }

  /// The first tile packs B as it goes, in issue slots that its FMAs leave idle.
  template <class S>
  static void run_packing(const Block<T>& block, const Unpacked& source, Lookahead& ahead) {
    const S* from[L::kColumnVectors];
    CLIFFLESS_UNROLL
    for (int j = 0; j < L::kColumnVectors; ++j) from[j] = static_cast<const S*>(source.vectors[j]);
    const Index stride = source.row_stride;
    Index row = 0;
    tile<L::kColumnVectors>(block, 0, ahead, [&](const T* packed, int j) CLIFFLESS_LAMBDA {
      const auto v = V::load(from[j] + row);
      V::store(const_cast<T*>(packed), v);
      if (j + 1 == L::kColumnVectors) row = opaque(row + stride);
      return v;
    });
    tiles<L::kColumnVectors>(block, kRows, ahead);
  }

  static void run_shared(const Block<T>& block, const Shares<T>& shares, Lookahead& ahead) {
    with_constant<L::kColumnVectors>(ceil_div(block.n, V::kLanes), [&](auto n) CLIFFLESS_LAMBDA {
      shares.complex ? shared_tiles<n, 2>(block, shares, ahead)
                     : shared_tiles<n, 1>(block, shares, ahead);
    });
  }

 private:
  static constexpr auto kLoad = [](const T* packed, int /*j*/)
                                    CLIFFLESS_LAMBDA { return V::load(packed); };

  /// A tile's way along K.
  struct Walk {
    const T* a;
    const T* b;
    const std::byte* const* fetch;
    const std::byte* const* fetched;
    Index within = 0;

    CLIFFLESS_INLINE Walk(const Block<T>& block, Index i, Index k, const Lookahead& ahead)
        : a(block.a + i / kPanelRows * block.a_stride + k * kPanelRows + i % kPanelRows),
          b(static_cast<const T*>(block.b.data) + k * kWidth),
          fetch(ahead.next),
          fetched(fetch + lesser(ahead.end - fetch, ahead.per_tile)) {}

    /// kGentle prefetches at half the pace, which leaves room for what `also` fetches at each turn.
    template <bool kGentle, int kVectors, class LoadB, class Also>
    CLIFFLESS_INLINE void add_to(Tile<V, kRows, kVectors>& sums, Index left, LoadB load_b,
                                 Also also) {
      const auto take_steps = [&]<int kSteps>() CLIFFLESS_LAMBDA {
        CLIFFLESS_UNROLL
        for (int k = 0; k < kSteps; ++k) {
          sums.add_outer_product(
              [&](int r) CLIFFLESS_LAMBDA { return V::splat(a[k * kPanelRows + r]); },
              [&](int j) CLIFFLESS_LAMBDA { return load_b(b + k * kWidth + j * V::kLanes, j); });
        }
        a = opaque(a + kSteps * kPanelRows);
        b = opaque(b + kSteps * kWidth);
      };
      for (; left >= kUnroll; left -= kUnroll) {
        also();
        if (fetch != fetched) {
          constexpr Index kEach = Lookahead::kBytes / (kGentle ? 2 : 1);
          prefetch_bytes<kEach>(*fetch + (kGentle ? within : 0));
          if (kGentle) within ^= kEach;
          fetch += within == 0 ? 1 : 0;
        }
        take_steps.template operator()<kUnroll>();
      }
      for (; left > 0; --left) take_steps.template operator()<1>();
    }
  };

  template <int kVectors, int kSpread>
  [[gnu::noinline]] static void shared_tiles(const Block<T>& block, const Shares<T>& shares,
                                             Lookahead& ahead) {
    constexpr Index kCols = Index{kSpread} * kVectors * V::kLanes;
    // As far down as every share has whole tiles that are simply added or stored.
    Index plain_rows = V::kLanes > 1 ? block.m : 0;
    for (int s = 0; s < shares.count; ++s) {
      const Share<T>& share = shares.each[s];
      const bool plain = share.cols == kCols && (share.beta == 0 || share.beta == 1);
      plain_rows = lesser(plain_rows, plain ? share.rows : 0);
    }
    // The panel is taken a chunk at a time, which stays in L1, and the next one is fetched
    // meanwhile.
    alignas(kCacheLine) T waiting[kMostSharedRows * kWidth];
    const Index tiles = ceil_div(block.m, kRows);
    const Index pace = ceil_div(Index{sizeof(T)} * kUnroll * kWidth, tiles);
    const Index depth = even_piece(block.k, kChunk, kUnroll);
    const auto* upcoming =
        reinterpret_cast<const std::byte*>(static_cast<const T*>(block.b.data) + depth * kWidth);
    for (Index k = 0; k < block.k; k += depth) {
      const Index length = lesser(block.k - k, depth);
      const bool last = k + depth >= block.k;
      // Each share is prefetched before a stretch of its own: all at once, they would stall the
      // loads.
      const Index stretch = last ? round_up(ceil_div(length, shares.count), kUnroll) : length;
      for (Index i = 0; i < block.m; i += kRows) {
        T* held = waiting + i * kWidth;
        Tile<V, kRows, kVectors> sums;
        if (k == 0) {
          sums.clear();
        } else {
          sums.each([&](auto& sum, int r, int j)
                        CLIFFLESS_LAMBDA { sum = V::load(held + r * kWidth + j * V::kLanes); });
        }
        Walk walk(block, i, k, ahead);
        for (Index s = 0, left = length; left > 0; ++s, left -= stretch) {
          const Share<T>& share = shares.each[s];
          if (last)
            prefetch_tile<kRows, kCols>(share.data + i * share.row_stride, share.row_stride);
          walk.template add_to<true>(sums, lesser(left, stretch), kLoad, [&]() CLIFFLESS_LAMBDA {
            prefetch_bytes<1>(upcoming);
            upcoming += pace;
          });
        }
        ahead.next = walk.fetch;
        if constexpr (V::kLanes > 1) {
          if (last && i + kRows <= plain_rows) {
            share_whole<L, kSpread>(sums, shares, i);
            continue;
          }
        }
        sums.each([&](auto& sum, int r, int j)
                      CLIFFLESS_LAMBDA { V::store(held + r * kWidth + j * V::kLanes, sum); });
        if (last) share_out<L, T>(held, kRows, kWidth, shares, i);
      }
    }
  }

  template <int kVectors>
  [[gnu::noinline]] static void tiles(const Block<T>& block, Index first_row, Lookahead& ahead) {
    for (Index i = first_row; i < block.m * kParts; i += kRows)
      tile<kVectors>(block, i, ahead, kLoad);
  }

  template <int kVectors, class LoadB>
  CLIFFLESS_INLINE static void tile(const Block<T>& block, Index i, Lookahead& ahead,
                                    LoadB load_b) {
    const Index stride = block.c.row_stride;
    T* c = block.c.data + i / kParts * stride;
    prefetch_tile<kRows / kParts, kVectors * V::kLanes>(c, stride);
    Tile<V, kRows, kVectors> sums;
    sums.clear();
    Walk walk(block, i, 0, ahead);
    walk.template add_to<false>(sums, block.k, load_b, []() CLIFFLESS_LAMBDA {});
    ahead.next = walk.fetch;
    finish_tile<L, kParts>(sums, block.merge, c, stride, block.c.alpha, block.c.beta,
                           block.n - Index{kVectors - 1} * V::kLanes, block.m - i / kParts);
  }
};

}  // namespace cliffless::cpu
