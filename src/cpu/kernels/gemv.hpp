// Few rows of A times a row-major B that comes from memory. Walking down a tile's columns would
// touch a new page at every step, so this walks along a few rows of B at a time, and each tile's
// sums wait in memory for the next pass. A chunk is cut into strands that give a row each in turn:
// so even short rows make long streams. What does not divide among the strands is added last.
#pragma once

#include "cpu/kernels/epilogue.hpp"

namespace cliffless::cpu {

template <class L, class T, class S>
class Gemv {
  using V = VectorOf<L, T>;
  using Reg = typename V::Reg;
  static constexpr int kVectors = L::kGemvVectors;
  static constexpr Index kWidth = Index{kVectors} * V::kLanes;
  /// This fixes a result's bits. More would evict each other from an 8-way cache.
  static constexpr int kStrands = 8;
  /// The rows of each strand in a pass. Those that prefetches have put in L2 are soon back, and
  /// with two, many rows of sums move less often.
  template <int kRows>
  static constexpr int kTurns = (L::kPrefetches && kRows > 4) ? 2 : 1;

  /// Adjacent terms of A, and their rows of B.
  struct Terms {
    const T* a;
    const S* b;
    Index stride;
  };

  /// A lone band of few rows takes two strips at once, and so broadcasts half as much.
  template <int kRows>
  static constexpr int kMostStrips = kWidth * sizeof(T) <= kCacheLine &&
                                             2 * kRows <= L::kGemvMr&& kRows*(2 * kVectors +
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
    if constexpr (2 * kRows <= L::kGemvMr)
      return add_steps<kRows, kStrips>(sums, fresh, opaque(a), depth, b);
    Index band = 0;
    for (; band < bands.tall; ++band, sums += kRows * kWidth, a += kRows * kChunkStride) {
      add_steps<kRows, kStrips>(sums, fresh, opaque(a), depth, b);
    }
    if constexpr (constexpr int kShort = kRows - 1; 2 * kRows > L::kGemvMr && kShort > 0) {
      for (; band < bands.count; ++band, sums += kShort * kWidth, a += kShort * kChunkStride) {
        add_steps<kShort, kStrips>(sums, fresh, opaque(a), depth, b);
      }
    }
  }

  /// kTurns rows of each strand, `next` apart, over `strips` whole strips of kWidth columns.
  template <int kRows, int kStrips>
  [[gnu::noinline]] static void pass(Bands bands, Index m, Index strips, const Terms& terms,
                                     Index next, Index distance, T* sums, bool fresh) {
    constexpr std::integral_constant<int, kStrands * kTurns<kRows>> kDepth;
    // Prefetches lead by a few strips, and near the end go on into the next pass. A whole pass
    // ahead, long rows would push the sums out of L2.
    const Index lead = lesser(distance / Index{sizeof(S)} / kWidth, strips);
    const Index beyond = kTurns<kRows> * next - strips * kWidth;
    const Index stride = terms.stride;
    const T* a = terms.a;
    for (const S* b = terms.b; strips > 0;
         strips -= kStrips, b += kStrips * kWidth, sums += kStrips * m * kWidth) {
      const Index ahead = lead * kWidth + (strips > lead ? 0 : beyond);
      const S* row = nullptr;
      add_bands<kRows, kStrips>(bands, sums, fresh, a, kDepth, [&](int k, int j) CLIFFLESS_LAMBDA {
        if (j == 0) row = opaque(k % kStrands == 0 ? b + k / kStrands * next : row + stride);
        if (L::kPrefetches && kRows > 2 && j == 0) prefetch_bytes<kWidth * sizeof(S)>(row + ahead);
        return load(row, j);
      });
    }
  }

  /// At most kStrands terms over one strip, of which `cols` columns exist.
  template <int kRows>
  [[gnu::noinline]] static void edge(Bands bands, int depth, Index cols, const Terms terms, T* sums,
                                     bool fresh) {
    const auto vector = [&](int k, int j) CLIFFLESS_LAMBDA {
      const Index count = cols - j * V::kLanes;
      if (count <= 0) return V::splat(0);
      return Access<L, T>::load_up_to(terms.b + k * terms.stride + j * V::kLanes, count);
    };
    add_bands<kRows, 1>(bands, sums, fresh, terms.a, depth, [&](int k, int j) CLIFFLESS_LAMBDA {
      if constexpr (kCrossed) return V::cross(vector(k, 0), vector(k, 1), j);
      return vector(k, j);
    });
  }

  /// A last strip that is short reaches back this far into the one before it.
  CLIFFLESS_INLINE static Index overlap(const Block<T>& block, Index j) {
    return j > 0 ? greater(j + kWidth - block.n, 0) : 0;
  }

  /// Adds `depth` terms to every strip.
  template <int kRows>
  static void add_edges(const Block<T>& block, Bands bands, int depth, Terms terms, T* partial,
                        bool fresh) {
    for (Index j = 0; j < block.n; j += kWidth) {
      const Index first = j - overlap(block, j);
      edge<kRows>(bands, depth, block.n - first, {terms.a, terms.b + first, terms.stride},
                  partial + j * block.m, fresh);
    }
  }

  /// `a` is interleaved.
  template <int kRows>
  static void sum_chunk(const Block<T>& block, const T* a, Bands bands, T* partial) {
    constexpr int kStrips = kMostStrips<kRows>;
    const auto* b = static_cast<const S*>(block.b.data);
    const Index stride = block.b.row_stride;
    const Index length = block.k / kStrands;
    const Index whole = block.n / (kStrips * kWidth) * kStrips;
    const auto terms = [&](Index turn, Index j) CLIFFLESS_LAMBDA {
      return Terms{a + turn * kStrands, b + turn * stride + j, length * stride};
    };
    Index turn = 0;
    for (; turn + kTurns<kRows> <= length && block.n >= kWidth; turn += kTurns<kRows>) {
      pass<kRows, kStrips>(bands, block.m, whole, terms(turn, 0), stride, block.prefetch.distance,
                           partial, turn == 0);
      for (Index j = whole * kWidth; j < block.n; j += kWidth) {
        pass<kRows, 1>(bands, block.m, 1, terms(turn, j - overlap(block, j)), stride,
                       block.prefetch.distance, partial + j * block.m, turn == 0);
      }
    }
    for (; turn < length; ++turn)
      add_edges<kRows>(block, bands, kStrands, terms(turn, 0), partial, turn == 0);
    if (const Index done = kStrands * length; done < block.k) {
      add_edges<kRows>(block, bands, static_cast<int>(block.k - done),
                       {a + done, b + done * stride, stride}, partial, done == 0);
    }
  }

  /// Puts the rows of A in the order of their use.
  static void interleave(const Block<T>& block, T* to) {
    const Index length = block.k / kStrands;
    const T* from = block.a;
    for (Index i = 0; i < block.m; ++i, from += kChunkStride, to += kChunkStride) {
      for (Index turn = 0; turn < length; turn += V::kLanes) {
        for (Index first = 0; first < kStrands; first += V::kLanes) {
          Reg square[V::kLanes];
          CLIFFLESS_UNROLL
          for (int s = 0; s < V::kLanes; ++s)
            square[s] = V::load(from + (first + s) % kStrands * length + turn);
          V::transpose(square);
          // What a vector has beyond the strands is overwritten by the next.
          CLIFFLESS_UNROLL
          for (int t = 0; t < V::kLanes; ++t)
            V::store(to + (turn + t) * kStrands + first, square[t]);
        }
      }
      for (Index k = kStrands * length; k < block.k; ++k) to[k] = from[k];
    }
  }

 public:
  static void run(const Block<T>& block, T* partial) {
    const Index count = ceil_div(block.m, L::kGemvMr);
    const Index rows = ceil_div(block.m, count);
    const Bands bands{block.m - (rows - 1) * count, count};
    const T* a = partial;
    interleave(block, partial);
    partial += block.m * kChunkStride;
    with_constant<L::kGemvMr>(
        rows, [&](auto n) CLIFFLESS_LAMBDA { sum_chunk<n>(block, a, bands, partial); });
    const Epilogue<T> c = block.c;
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
