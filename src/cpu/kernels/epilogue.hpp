// The epilogue: how accumulators reach C. Every kernel goes through here, which is why they agree
// to the bit.
#pragma once

#include "cpu/kernels/tile.hpp"
#include "cpu/target.hpp"

namespace cliffless::cpu {

/// One tile's share of a Lookahead.
struct Fetches {
  const std::byte* const* next = nullptr;
  const std::byte* const* end = nullptr;
  Index per_turn = 0;
  bool into_l1 = false;

  Fetches() = default;
  CLIFFLESS_INLINE explicit Fetches(const Lookahead& ahead)
      : next(ahead.next),
        end(next + lesser(ahead.end - next, ahead.per_tile)),
        per_turn(ahead.per_turn),
        into_l1(ahead.into_l1) {}

  CLIFFLESS_INLINE void take_turn() {
    if (next == end) return;
    Index left = per_turn;
    do {
      prefetch_bytes<Lookahead::kBytes>(*next++, into_l1);
    } while (--left != 0 && next != end);
  }
};

/// Fetches a tile of C, so that it has arrived when its sums are ready.
template <int kRows, Index kCols, class T>
CLIFFLESS_INLINE void prefetch_tile(const T* c, Index stride) {
  CLIFFLESS_UNROLL
  for (int i = 0; i < kRows; ++i, c = opaque(c + stride)) {
    CLIFFLESS_UNROLL
    for (Index j = 0; j < kCols; j += kCacheLine / Index{sizeof(T)}) __builtin_prefetch(c + j);
    __builtin_prefetch(c + kCols - 1);
  }
}

/// Applies a tile's first `rows` to C. Its last vector has `last` columns of its own; the others
/// are whole. If kOverlaps, those are the vector's last lanes, and the others repeat the vector
/// before.
template <class L, bool kOverlaps = false, class T, class V, int kRows, int kCols>
CLIFFLESS_INLINE void apply_epilogue(Tile<V, kRows, kCols>& tile, T* c, Index stride, T alpha,
                                     T beta, Index last, Index rows = kRows) {
  using Reg = typename V::Reg;
  using Memory = Access<L, T>;
  const Index back = kOverlaps ? V::kLanes - last : 0;
  if (kOverlaps) last = V::kLanes;
  const auto apply = [&](auto whole, auto combine) CLIFFLESS_LAMBDA {
    T* row = c;
    const auto place = [&](int j) CLIFFLESS_LAMBDA {
      return row + j * V::kLanes - (j + 1 < kCols ? 0 : back);
    };
    const auto count = [&](int j)
                           CLIFFLESS_LAMBDA { return whole || j + 1 < kCols ? V::kLanes : last; };
    CLIFFLESS_UNROLL
    for (int i = 0; i < kRows; ++i, row = opaque(row + stride)) {
      if (i > 0 && i == rows) return;
      CLIFFLESS_UNROLL
      for (int j = 0; j < kCols; ++j) {
        tile.accumulators[i][j] = combine(tile.accumulators[i][j], [&]() CLIFFLESS_LAMBDA {
          return Memory::load_up_to(place(j), count(j));
        });
      }
      CLIFFLESS_UNROLL
      for (int j = 0; j < kCols; ++j)
        Memory::store_up_to(place(j), tile.accumulators[i][j], count(j));
    }
  };
  const Reg scale = V::splat(alpha);
  const auto replace = [&](Reg sum, auto /*old*/) CLIFFLESS_LAMBDA { return V::mul(scale, sum); };
  const auto add = [&](Reg sum, auto old) CLIFFLESS_LAMBDA { return V::fma(scale, sum, old()); };
  const auto blend = [&](Reg sum, auto old) CLIFFLESS_LAMBDA {
    return V::fma(scale, sum, V::mul(V::splat(beta), old()));
  };
  if (last >= V::kLanes && beta == 1) {
    apply(std::true_type{}, add);
  } else if (last >= V::kLanes && beta == 0) {
    apply(std::true_type{}, replace);
  } else if (beta == 0) {
    apply(std::false_type{}, replace);
  } else {
    apply(std::false_type{}, blend);
  }
}

/// The same for one row of `cols` sums in memory.
template <class L, class T>
CLIFFLESS_INLINE void update_row(const T* sums, Index cols, T* c, T alpha, T beta) {
  using V = VectorOf<L, T>;
  for (Index j = 0; j < cols; j += V::kLanes) {
    Tile<V, 1, 1> tile{{{Access<L, T>::load_up_to(sums + j, cols - j)}}};
    apply_epilogue<L>(tile, c + j, 0, alpha, beta, cols - j);
  }
}

/// The same for one sum.
template <class L, class T>
CLIFFLESS_INLINE void update_scalar(T sum, T* c, T alpha, T beta) {
  if (beta == 0) return write_as(c, alpha * sum);
  const T old = beta * read_as<T>(c);
  if constexpr (!L::kFused) {
    write_as(c, alpha * sum + old);
  } else if constexpr (std::is_same_v<T, float>) {
    write_as(c, __builtin_fmaf(alpha, sum, old));
  } else {
    write_as(c, __builtin_fma(alpha, sum, old));
  }
}

template <class L, class T>
void add_chunks(const T* sums, Index stride, Index chunk_stride, Index chunks, Index rows,
                Index cols, const Epilogue<T>& c) {
  using V = VectorOf<L, T>;
  if (rows == 1 && cols <= V::kLanes && chunks > 2) {
    // Through memory, each chunk would wait for the last one's store.
    using Memory = Access<L, T>;
    update_row<L>(sums, cols, c.data, c.alpha, c.beta);
    auto total = Memory::load_up_to(c.data, cols);
    for (Index chunk = 1; chunk < chunks; ++chunk)
      total =
          V::fma(V::splat(c.alpha), Memory::load_up_to(sums + chunk * chunk_stride, cols), total);
    return Memory::store_up_to(c.data, total, cols);
  }
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    for (Index i = 0; i < rows; ++i) {
      update_row<L>(sums + chunk * chunk_stride + i * stride, cols, c.data + i * c.row_stride,
                    c.alpha, chunk == 0 ? c.beta : T{1});
    }
  }
}

}  // namespace cliffless::cpu
