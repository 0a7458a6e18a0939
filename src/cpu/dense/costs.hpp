// The parts of the cost model that the families share. Costs are cycles on a nominal core with two
// vector FMAs a cycle, 32 KB of L1 and 512 KB of L2; the constants were fitted on Zen 3.
#pragma once

#include <cmath>

#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

inline constexpr Index kL1Bytes = 32 << 10;
/// What a block may take of L2, beside the lines that stream through it.
inline constexpr Index kBlockBytes = 256 << 10;

constexpr double real(Index x) { return static_cast<double>(x); }

/// Cycles a byte to read a matrix of this size from where it is likely to be: 0 within L2.
double distance(const Matrix& matrix, Index rows, Index cols);

/// Cycles to bring rows x cols of a matrix over that distance, more if its runs are short.
double fetch_cost(const Matrix& matrix, Index rows, Index cols, double distance);

/// The same when a micro-kernel prefetches it, which suffers less from short runs.
double prefetch_cost(const Matrix& matrix, Index rows, Index cols, double distance);

/// Cycles to widen or narrow rows x cols that are in cache.
double copy_cost(const Product& product, const Matrix& matrix, Index rows, Index cols);

/// The last two for a block of B, which may be packed.
double prefetch_b_cost(const Product& whole, Index rows, Index cols);
double copy_b_cost(const Product& part, Index rows);

/// Cycles in the register tiles, with operands in cache.
double multiply_cost(const Product& part, bool widens_b);

/// Two things that happen at once: the lesser hides unless it comes near the greater.
inline double overlapped(double a, double b) { return std::sqrt(a * a + b * b); }

}  // namespace cliffless::cpu
