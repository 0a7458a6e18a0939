#pragma once

#include "core/inline.hpp"

namespace cliffless::cpu {

/// `Dot` on `vpdpbusd`, which L::add_dot4 is: unsigned bytes times signed ones, four to a lane.
template <class L, int kBits>
struct VnniDot {
  using U32 = typename L::U32;

  typename L::I32 sum{};
  /// With signed weights the activations are the unsigned side, raised by 128. This is what that
  /// adds; it is the same for all rows, and computed once.
  typename L::I32 excess{};

  CLIFFLESS_INLINE void add(int /*step*/, U32 weights, U32 activations) {
    if constexpr (kBits == 8) {
      sum = L::add_dot4(sum, activations ^ 0x80808080U, weights);
      excess = L::add_dot4(excess, U32{} + 0x80808080U, weights);
    } else {
      sum = L::add_dot4(sum, weights, activations);
    }
  }
  CLIFFLESS_INLINE typename L::I32 total() const { return sum - excess; }
};

}  // namespace cliffless::cpu
