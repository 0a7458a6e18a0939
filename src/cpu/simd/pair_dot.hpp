#pragma once

#include "core/inline.hpp"

namespace cliffless::cpu {

/// `Dot` for instruction sets whose byte products come summed in pairs, as 16-bit lanes. It adds
/// as many of those as cannot overflow before it widens them.
template <class L, int kBits>
struct PairDot {
  static constexpr int kRun = kBits <= 3 ? 4 : kBits == 4 ? 8 : kBits == 5 ? 4 : kBits == 6 ? 2 : 1;
  static_assert(kRun * 2 * (kBits == 8 ? 128 : (1 << kBits) - 1) * 127 < 1 << 15);
  /// For 32 terms, beyond one for each step: the sums, the widenings and the changes of sign.
  static constexpr int kMoreInstructions = 7 + 8 / kRun + (kBits == 8 ? 8 : 0);

  typename L::U32 pairs{};
  typename L::I32 sum{};

  CLIFFLESS_INLINE void add(int step, typename L::U32 weights, typename L::U32 activations) {
    const auto products = L::template multiply_pairs<kBits == 8>(weights, activations);
    pairs = step % kRun == 0 ? products : L::add_pairs(pairs, products);
    if ((step + 1) % kRun == 0) sum = L::add_widened(sum, pairs, step < kRun);
  }
  CLIFFLESS_INLINE typename L::I32 total() const { return sum; }
};

}  // namespace cliffless::cpu
