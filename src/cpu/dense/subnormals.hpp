// `vdpbf16ps` takes subnormal operands as zeros and flushes subnormal sums, where FMAs honour both.
// So packing notes the least exponent of each block, and a driver gives a step that could meet a
// subnormal to the target's FMA kernel. Elsewhere the two have the same bits.
#pragma once

#include <algorithm>

#include "cpu/dense/product.hpp"

namespace cliffless::cpu {

/// The least biased exponent of a block of zeros, and what packing returns where it does not
/// matter.
inline constexpr int kNoExponent = 255;

/// A bf16 is a multiple of 2^(exponent - 127 - 7), so every product, and every rounded sum of them,
/// is a multiple of 2^(a + b - 268). None is subnormal if that is at least 2^-126.
constexpr bool may_be_subnormal(int least_of_a, int least_of_b) {
  return least_of_a == 0 || least_of_b == 0 || least_of_a + least_of_b < 268 - 126;
}

/// Of the panels that hold `count` columns of a packed B from column `first`.
inline int least_packed_exponent(const Product& part, Index first, Index count) {
  const Index begin = part.first_column + first;
  return *std::min_element(part.least_exponents + begin / part.packed_width(),
                           part.least_exponents + ceil_div(begin + count, part.packed_width()));
}

}  // namespace cliffless::cpu
