// Products for which finding a plan would take a large share of the time. Each has one family, on
// one thread, and `matmul` calls that straight away.
#pragma once

#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

inline constexpr Index kLongestSmall = 1 << 14;
inline constexpr Index kMostSmallFmas = 1 << 17;

/// A quick first test.
constexpr bool may_be_small(Index m, Index n, Index k) {
  return lesser(lesser(m, n), k) >= 1 && greater(greater(m, n), k) <= kLongestSmall &&
         m * n * k <= kMostSmallFmas;
}

/// Null unless the product is small, and that family can read its operands where they lie.
const Family* small_family(const Problem& problem);

/// Runs a small product in the caller's floating-point mode, or returns false. Its alpha and beta
/// are real, and it has no bias.
bool run_if_small(const Problem& problem, const Arguments& arguments);

}  // namespace cliffless::cpu
