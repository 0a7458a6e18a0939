#pragma once

#include "core/inline.hpp"

namespace cliffless::cpu {

/// `Dot` on `vpdpbusd`, which L::add_dot4 is: unsigned bytes times signed ones, four to a lane.
template <class L, int kBits>
struct VnniDot {
  using U32 = typename L::U32;

  /// What it adds to each weight: signed ones are raised to be the unsigned side.
  static constexpr int kRaise = kBits == 8 ? 128 : 0;

  typename L::I32 sum{};

  CLIFFLESS_INLINE void add(int /*step*/, U32 weights, U32 activations) {
    sum = L::add_dot4(sum, weights ^ kRaise * 0x01010101U, activations);
  }
  CLIFFLESS_INLINE typename L::I32 total() const { return sum; }
};

}  // namespace cliffless::cpu
