// The parts of the cost model that the families share.
#pragma once

#include "cpu/costs.hpp"
#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// Factors on terms of the model, for a target whose CPUs are unlike the nominal one.
struct Weights {
  /// The arithmetic of `dot`, and of gemv, whose operands or sums come from L2.
  double dot = 1;
  double gemv = 1;
  /// What `dot` waits for a far A, which it reads a chunk at a time.
  double dot_a = 1;
  /// What `blocked` spends on prefetching a far B.
  double short_runs = 1;
  /// What many rows lose by reading a B of short rows where it lies.
  double in_place = 1;
};
Weights weights_of(const Product& product);

/// The factor on `fetch_cost` for a kernel that does little but read a few rows side by side.
inline constexpr double kRowStreamsSlowdown = 1.39;

/// Cycles to claim a tile and set it up.
inline constexpr double kTaskCycles = 650;

/// Cycles to add `chunks` matrices of sums, of `bytes` each, that other threads have written.
inline double adding_cost(Index chunks, Index bytes) {
  return to_double(chunks) * (0.79 * to_double(bytes) + 10.0);
}

/// The time of the micro-kernel's instruction, where an FMA's is 1.
double instruction_time(const Product& product);

/// Cycles to widen or narrow rows x cols that are in cache.
double copy_cost(const Product& product, const Matrix& matrix, Index rows, Index cols);

/// `prefetch_cost` and `copy_cost` for a block of B, which may be packed.
double prefetch_b_cost(const Product& whole, Index rows, Index cols);
double copy_b_cost(const Product& part, Index rows);

/// The factor on `multiply_cost` when `depth` rows of a B that is not packed are read where they
/// lie.
double in_place_slowdown(const Product& part, Index depth);

/// Cycles in the register tiles, with operands in cache.
double multiply_cost(const Product& part, bool widens_b);

}  // namespace cliffless::cpu
