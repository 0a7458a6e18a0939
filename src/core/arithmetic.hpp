#pragma once

#include <cstdint>

#include "core/inline.hpp"

namespace cliffless {

using Index = std::int64_t;

inline constexpr Index kCacheLine = 64;

CLIFFLESS_INLINE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
CLIFFLESS_INLINE constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
/// std::min and std::max for kernels, which may leave no shared symbol, and for mixed integers.
CLIFFLESS_INLINE constexpr Index lesser(Index a, Index b) { return a < b ? a : b; }
CLIFFLESS_INLINE constexpr Index greater(Index a, Index b) { return a < b ? b : a; }

/// The length of the pieces when `total` is cut evenly into pieces of at most about `limit`, in
/// multiples of `unit`.
CLIFFLESS_INLINE constexpr Index even_piece(Index total, Index limit, Index unit) {
  if (total <= limit) return round_up(greater(total, 1), unit);
  return round_up(ceil_div(total, ceil_div(total, limit)), unit);
}

}  // namespace cliffless
