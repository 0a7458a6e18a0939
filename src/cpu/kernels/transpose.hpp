// Transposes elements of any size as they are stored, straight from an operand into the cache.
#pragma once

#include <utility>

#include "cpu/elements/routines.hpp"
#include "cpu/kernels/tile.hpp"

namespace cliffless::cpu {

/// It loads whole vectors from a few rows, and transposes squares within their 16-byte blocks. So a
/// round stride cannot crowd a cache set, as it would with a row for each lane.
template <class E, class Bits>
class Transpose {
  using Reg [[gnu::vector_size(sizeof(typename E::U32))]] = Bits;
  using Piece [[gnu::vector_size(16)]] = std::uint64_t;
  static constexpr int kLanes = sizeof(typename E::U32) / sizeof(Bits);
  static constexpr int kSide = 16 / sizeof(Bits);
  static constexpr Index kBand = transposed_band(sizeof(Bits));

  /// In each block, the lanes of one half of `a` and of `b` in turn.
  template <int kHalf, int... kLane>
  CLIFFLESS_INLINE static Reg interleave(Reg a, Reg b,
                                         std::integer_sequence<int, kLane...> /*lanes*/) {
#define CLIFFLESS_SOURCE(i) \
  ((i) / kSide * kSide + kHalf * kSide / 2 + (i) % kSide / 2 + (i) % 2 * kLanes)
#if defined(__clang__)
    return __builtin_shufflevector(a, b, CLIFFLESS_SOURCE(kLane)...);
#else
    return __builtin_shuffle(a, b, Reg{CLIFFLESS_SOURCE(kLane)...});
#endif
#undef CLIFFLESS_SOURCE
  }

  CLIFFLESS_INLINE static void squares(const Bits* from, Index from_stride, Bits* to,
                                       Index to_stride) {
    constexpr std::make_integer_sequence<int, kLanes> kEach;
    Reg rows[kSide];
    CLIFFLESS_UNROLL
    for (int i = 0; i < kSide; ++i) rows[i] = read_as<Reg>(from + i * from_stride);
    CLIFFLESS_UNROLL
    for (int round = 1; round < kSide; round *= 2) {
      Reg mixed[kSide];
      CLIFFLESS_UNROLL
      for (int i = 0; i < kSide / 2; ++i) {
        mixed[2 * i] = interleave<0>(rows[i], rows[i + kSide / 2], kEach);
        mixed[2 * i + 1] = interleave<1>(rows[i], rows[i + kSide / 2], kEach);
      }
      CLIFFLESS_UNROLL
      for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
    }
    CLIFFLESS_UNROLL
    for (int j = 0; j < kLanes; ++j, to = opaque(to + to_stride)) {
      const auto row = typename E::U64(rows[j % kSide]);
      write_as(to, Piece{row[j / kSide * 2], row[j / kSide * 2 + 1]});
    }
  }

 public:
  /// The last band, and the last vector of each, overlap the ones before.
  static void run(Rows<const void> from, Index rows, Index cols, Rows<void> to) {
    for (Index band = 0; band < rows; band += kBand) {
      const Index i = lesser(band, rows - kBand);
      for (Index at = 0; at < cols; at += kLanes) {
        const Index j = lesser(at, cols - kLanes);
        const Bits* source = static_cast<const Bits*>(from.data) + i * from.stride + j;
        Bits* target = static_cast<Bits*>(to.data) + j * to.stride + i;
        if (at * Index{sizeof(Bits)} % kCacheLine == 0 || j < at) {
          const Bits* ahead = source + 2 * kBand * from.stride + kLanes - 1;
          CLIFFLESS_UNROLL
          for (int r = 0; r < kBand; ++r, ahead = opaque(ahead + from.stride))
            prefetch_bytes<1>(ahead);
        }
        CLIFFLESS_UNROLL
        for (int r = 0; r < kBand; r += kSide)
          squares(opaque(source + r * from.stride), from.stride, target + r, to.stride);
      }
    }
  }
};

}  // namespace cliffless::cpu
