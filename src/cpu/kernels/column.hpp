// The micro-kernel for large products. Both operands are packed, so its loop has nothing in it but
// loads at fixed offsets and FMAs, and its tile is the shape that needs the fewest loads.
#pragma once

#include "cpu/kernels/update.hpp"

namespace cliffless::cpu {

template <class L, class T>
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

 private:
  template <int kVectors>
  [[gnu::noinline]] static void tiles(const Block<T>& block, Index first_row, Lookahead& ahead) {
    for (Index i = first_row; i < block.m; i += kRows) {
      tile<kVectors>(block, i, ahead,
                     [](const T* packed, int /*j*/) CLIFFLESS_LAMBDA { return V::load(packed); });
    }
  }

  template <int kVectors, class LoadB>
  CLIFFLESS_INLINE static void tile(const Block<T>& block, Index i, Lookahead& ahead,
                                    LoadB load_b) {
    const T* a = block.a + i / kPanelRows * block.a_stride + i % kPanelRows;
    const T* b = static_cast<const T*>(block.b.data);
    const Index stride = block.c.row_stride;
    T* c = block.c.data + i * stride;
    prefetch_tile<kRows, kVectors * V::kLanes>(c, stride);
    Tile<V, kRows, kVectors> sums;
    sums.clear();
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
    const std::byte* const* fetch = ahead.next;
    const std::byte* const* fetched = fetch + lesser(ahead.end - fetch, ahead.per_tile);
    Index left = block.k;
    for (; left >= kUnroll; left -= kUnroll) {
      if (fetch != fetched) prefetch_bytes<Lookahead::kBytes>(*fetch++);
      take_steps.template operator()<kUnroll>();
    }
    for (; left > 0; --left) take_steps.template operator()<1>();
    ahead.next = fetch;

    update_tile<L>(sums, c, stride, block.c.alpha, block.c.beta,
                   block.n - Index{kVectors - 1} * V::kLanes, block.m - i);
  }
};

}  // namespace cliffless::cpu
