#pragma once

#include "core/problem.hpp"

namespace cliffless::cpu {

/// The least of the small products (small.hpp). With row-major operands all of f32 or all of f64,
/// `matmul` calls the micro-kernel itself. Long matrix-vector products are left out: they would
/// fill one lane.
constexpr bool is_tiny(Index m, Index n, Index k) {
  const auto fits = [](Index size) { return size >= 1 && size <= 48; };
  return fits(m) && fits(n) && fits(k) && (n >= 4 || m * k <= 128);
}

inline bool is_tiny(const ProductProblem& p) {
  const auto plain = [&](const Operand& x) {
    return x.dtype == p.accumulator_type() && x.col_stride == 1;
  };
  return !p.on_device() && p.batch.empty() && !is_complex(p.c.dtype) && is_tiny(p.m, p.n, p.k) &&
         plain(p.a) && plain(p.b) && plain(p.c);
}

inline bool is_tiny(const Problem& problem) {
  return problem.is<ProductProblem>() && is_tiny(problem.as<ProductProblem>());
}

}  // namespace cliffless::cpu
