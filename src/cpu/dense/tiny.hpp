#pragma once

#include "core/arithmetic.hpp"

namespace cliffless::cpu {

/// Whether finding a plan would take a large share of the time. With row-major operands all of
/// f32 or all of f64, such a product takes the direct kernel on one thread, and `matmul` calls
/// that straight away. Long matrix-vector products are left out: they would fill one lane.
constexpr bool is_tiny(Index m, Index n, Index k) {
  const auto fits = [](Index size) { return size >= 1 && size <= 48; };
  return fits(m) && fits(n) && fits(k) && (n >= 4 || m * k <= 128);
}

}  // namespace cliffless::cpu
