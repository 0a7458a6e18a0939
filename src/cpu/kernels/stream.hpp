// Few rows of A times a row-major B that comes from memory. Walking down a tile's columns would
// touch a new page at every step, so this walks along a few rows of B at a time, and each tile's
// sums wait in memory for the next pass. They are the same sums as Multiply's.
#pragma once

#include "cpu/kernels/update.hpp"

namespace cliffless::cpu {

template <class L, class T, class S>
class Stream {
  using V = VectorOf<L, T>;
  using Reg = typename V::Reg;
  static constexpr int kVectors = L::kStreamVectors;
  static constexpr Index kWidth = Index{kVectors} * V::kLanes;
  /// Rows of B a pass. More would evict each other from an 8-way cache at a power-of-two stride,
  /// but those that prefetches have put in L2 are soon back, and many rows of sums then move less
  /// often.
  template <int kRows>
  static constexpr int kDepth = L::kPrefetches&& kRows > 4 ? 16 : 8;

  /// A lone band of few rows takes two strips at once, and so broadcasts half as much.
  template <int kRows>
  static constexpr int kMostStrips = kWidth * sizeof(T) <= kCacheLine &&
                                             2 * kRows <= L::kStreamRows&& kRows*(2 * kVectors +
                                                                                  1) < L::kRegisters
                                         ? 2
                                         : 1;

  /// Whether B is widened faster in another order of columns, which the sums then keep to the end.
  static constexpr bool kCrossed = kVectors == 2 && requires(const S* b) { V::load_crossed(b, 0); };

  CLIFFLESS_INLINE static Reg load(const S* row, int j) {
    if constexpr (kCrossed) {
      return V::load_crossed(row + j / 2 * kWidth, j % 2);
    } else {
      return V::load(row + j * V::kLanes);
    }
  }

  /// Adds `depth` steps to one tile's sums, which lie at `sums` a strip after the other.
  template <int kRows, int kStrips, class Depth, class LoadB>
  CLIFFLESS_INLINE static void add_steps(T* sums, bool fresh, const T* a, Depth depth, LoadB b) {
    Tile<V, kRows, kStrips * kVectors> tile;
    const auto place = [&](int i, int j) CLIFFLESS_LAMBDA {
      return sums + (j / kVectors * kRows + i) * kWidth + j % kVectors * V::kLanes;
    };
    if (fresh) {
      tile.clear();
    } else {
      tile.each([&](Reg& sum, int i, int j) CLIFFLESS_LAMBDA { sum = V::load(place(i, j)); });
    }
    const auto step = [&](int k) CLIFFLESS_LAMBDA {
      tile.add_outer_product([&](int i)
                                 CLIFFLESS_LAMBDA { return V::splat(a[i * kChunkStride + k]); },
                             [&](int j) CLIFFLESS_LAMBDA { return b(k, j); });
    };
    if constexpr (std::is_integral_v<Depth>) {
      for (int k = 0; k < depth; ++k) step(k);
    } else {
      CLIFFLESS_UNROLL
      for (int k = 0; k < Depth::value; ++k) step(k);
    }
    tile.each([&](Reg& sum, int i, int j) CLIFFLESS_LAMBDA { V::store(place(i, j), sum); });
  }

  /// The rows of A form `bands` bands: first `tall` of kRows rows, then some of one row fewer.
  struct Bands {
    Index tall;
    Index count;
  };

  template <int kRows, int kStrips, class Depth, class LoadB>
  CLIFFLESS_INLINE static void add_bands(Bands bands, T* sums, bool fresh, const T* a, Depth depth,
                                         LoadB b) {
    if constexpr (2 * kRows <= L::kStreamRows)
      return add_steps<kRows, kStrips>(sums, fresh, opaque(a), depth, b);
    Index band = 0;
    for (; band < bands.tall; ++band, sums += kRows * kWidth, a += kRows * kChunkStride) {
      add_steps<kRows, kStrips>(sums, fresh, opaque(a), depth, b);
    }
    if constexpr (constexpr int kShort = kRows - 1; 2 * kRows > L::kStreamRows && kShort > 0) {
      for (; band < bands.count; ++band, sums += kShort * kWidth, a += kShort * kChunkStride) {
        add_steps<kShort, kStrips>(sums, fresh, opaque(a), depth, b);
      }
    }
  }

  /// kDepth rows of B, over `strips` whole strips of kWidth columns.
  template <int kRows, int kStrips = 1>
  [[gnu::noinline]] static void pass(Bands bands, Index m, Index strips, const T* a, const S* b,
                                     Index stride, T* sums, bool fresh) {
    constexpr std::integral_constant<int, kDepth<kRows>> kWhole;
    const Index ahead = kDepth<kRows> * stride;
    for (; strips > 0; strips -= kStrips, b += kStrips * kWidth, sums += kStrips * m * kWidth) {
      const S* row = nullptr;
      add_bands<kRows, kStrips>(bands, sums, fresh, a, kWhole, [&](int k, int j) CLIFFLESS_LAMBDA {
        if (j == 0) row = opaque(k == 0 ? b : row + stride);
        if (L::kPrefetches && kRows > 2 && j == 0) prefetch_bytes<kWidth * sizeof(S)>(row + ahead);
        return load(row, j);
      });
    }
  }

  /// Any number of rows of B over one strip, of which `cols` columns exist.
  template <int kRows>
  [[gnu::noinline]] static void edge(Bands bands, int depth, Index cols, const T* a, const S* b,
                                     Index stride, T* sums, bool fresh) {
    const auto vector = [&](int k, int j) CLIFFLESS_LAMBDA {
      const Index count = cols - j * V::kLanes;
      if (count <= 0) return V::splat(0);
      return Access<L, T>::load_up_to(b + k * stride + j * V::kLanes, count);
    };
    add_bands<kRows, 1>(bands, sums, fresh, a, depth, [&](int k, int j) CLIFFLESS_LAMBDA {
      if constexpr (kCrossed) return V::cross(vector(k, 0), vector(k, 1), j);
      return vector(k, j);
    });
  }

  /// A last strip that is short reaches back this far into the one before it.
  CLIFFLESS_INLINE static Index overlap(const Block<T>& block, Index j) {
    return j > 0 ? greater(j + kWidth - block.n, 0) : 0;
  }

  template <int kRows>
  static void sum_chunk(const Block<T>& block, Bands bands, T* partial) {
    const Index stride = block.b.row_stride;
    for (Index k = 0; k < block.k; k += kDepth<kRows>) {
      const auto depth = static_cast<int>(lesser(block.k - k, kDepth<kRows>));
      const S* b = static_cast<const S*>(block.b.data) + k * stride;
      constexpr int kStrips = kMostStrips<kRows>;
      const Index whole = depth == kDepth<kRows> ? block.n / (kStrips * kWidth) * kStrips : 0;
      pass<kRows, kStrips>(bands, block.m, whole, block.a + k, b, stride, partial, k == 0);
      for (Index j = whole * kWidth; j < block.n; j += kWidth) {
        const Index first = j - overlap(block, j);
        T* sums = partial + j * block.m;
        depth == kDepth<kRows>&& block.n >= kWidth
            ? pass<kRows>(bands, block.m, 1, block.a + k, b + first, stride, sums, k == 0)
            : edge<kRows>(bands, depth, block.n - first, block.a + k, b + first, stride, sums,
                          k == 0);
      }
    }
  }

 public:
  static void run(const Block<T>& block, T* partial) {
    const Index count = ceil_div(block.m, L::kStreamRows);
    const Index rows = ceil_div(block.m, count);
    const Bands bands{block.m - (rows - 1) * count, count};
    with_constant<L::kStreamRows>(
        rows, [&](auto n) CLIFFLESS_LAMBDA { sum_chunk<n>(block, bands, partial); });
    const Update<T> c = block.c;
    for (Index i = 0; i < block.m; ++i) {
      for (Index j = 0; j < block.n; j += kWidth) {
        T* sums = partial + j * block.m + i * kWidth;
        if constexpr (kCrossed) {
          const Reg left = V::load(sums);
          const Reg right = V::load(sums + V::kLanes);
          V::store(sums, V::cross(left, right, 0));
          V::store(sums + V::kLanes, V::cross(left, right, 1));
        }
        update_row<L>(sums + overlap(block, j), lesser(block.n - j, kWidth),
                      c.data + i * c.row_stride + j, c.alpha, c.beta);
      }
    }
  }
};

}  // namespace cliffless::cpu
