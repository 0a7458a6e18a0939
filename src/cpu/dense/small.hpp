// Products for which finding a plan would take a large share of the time. Each has one family, on
// one thread, and `matmul` calls that straight away.
#pragma once

#include "cpu/dense/family.hpp"
#include "cpu/targets.hpp"

namespace cliffless::cpu {

inline constexpr Index kLongestSmall = 1 << 14;
inline constexpr Index kMostSmallFmas = 1 << 17;
/// Of both operands of dot products.
inline constexpr Index kMostDotBytes = 128 << 10;

/// A quick first test.
constexpr bool may_be_small(Index m, Index n, Index k) {
  return lesser(lesser(m, n), k) >= 1 && greater(greater(m, n), k) <= kLongestSmall &&
         m * n * k <= kMostSmallFmas;
}

/// Null unless the product is small, and that family can read its operands where they lie.
const Family* small_family(const Problem& problem);

/// Runs a small product in the caller's floating-point mode, or returns false. Its alpha and beta
/// are real, and it has no bias.
bool run_if_small(const ProductProblem& problem, const ProductArguments& arguments);

/// Of `k` terms, with elements of `size` bytes. Shorter ones may be tiny.
constexpr bool is_small_dot(Index k, Index size) {
  return k > 48 && k <= kLongestSmall && 2 * k * size <= kMostDotBytes;
}

/// `run_if_small` for one of those, with no gaps: it calls the micro-kernel itself.
template <class T>
bool run_small_dot(const void* a, const void* b, Index k, bool complex, const Epilogue<T>& c) {
  const DotKernel<T>& kernel = best_target().routines<T>().dot;
  if (!complex) {
    kernel.multiply_thin[kernel.accumulator]({1, 1, k, static_cast<const T*>(a), k, {b, k, 0}, c});
    return true;
  }
  if (kernel.multiply_complex_vectors == nullptr) return false;
  // The rule mirrors it, so it is A that is expanded.
  kernel.multiply_complex_vectors(static_cast<const T*>(b), static_cast<const T*>(a), 2 * k,
                                  {{1, -T{0}}, true, false}, c);
  return true;
}

}  // namespace cliffless::cpu
