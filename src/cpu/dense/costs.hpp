// The parts of the cost model that the families share.
#pragma once

#include "cpu/costs.hpp"
#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// `cycles_per_byte` for each operand of a whole product.
inline double distance_of_a(const Product& whole) {
  return cycles_per_byte(*whole.model, whole.m * whole.k * whole.a.element_size());
}
/// Packed weights are one of a model's many layers, so L3 does not keep them.
inline double distance_of_b(const Product& whole) {
  const Index bytes = bytes_of(whole.b.dtype, whole.k * whole.n);
  if (whole.packed && bytes > whole.model->caches.l2) return whole.model->cost.memory_byte;
  return cycles_per_byte(*whole.model, bytes);
}
inline double distance_of_c(const Product& whole) {
  return cycles_per_byte(*whole.model, whole.m * whole.n * whole.c.element_size());
}

/// `runs_cost` with what the hardware loses when left to itself.
inline double fetch_cost(const Product& product, const Matrix& matrix, Index rows, Index cols,
                         double per_byte) {
  return runs_cost(matrix, rows, cols, per_byte, product.model->cost.run_start);
}

/// The same when a micro-kernel prefetches it. That keeps fewer lines in flight than the hardware
/// does in a long run, but suffers less from short ones.
inline double prefetch_cost(const Product& product, const Matrix& matrix, Index rows, Index cols,
                            double per_byte) {
  const Coefficients& cost = product.model->cost;
  return cost.prefetched_read * runs_cost(matrix, rows, cols, per_byte, cost.prefetched_run_start);
}

/// Cycles to add `chunks` matrices of sums, of `bytes` each, that other threads have written.
inline double adding_cost(const CpuModel& model, Index chunks, Index bytes) {
  return to_double(chunks) * model.cost.partial_sum_byte * to_double(bytes);
}

/// The micro-kernel's time for one step of a vector of sums, where an FMA's is 1.
inline double instruction_time(const Product& product) {
  return product.in_pairs() ? product.model->cost.bf16_dot * 2 / product.kernel->kr : 1;
}

/// Cycles to widen or narrow rows x cols that are in cache.
double copy_cost(const Product& product, const Matrix& matrix, Index rows, Index cols);

/// `prefetch_cost` and `copy_cost` for a block of B, which may be packed.
double prefetch_b_cost(const Product& whole, Index rows, Index cols);
double copy_b_cost(const Product& part, Index rows);

/// Each later slab of `depth` terms fetches the sums again, which B has meanwhile pushed out of L2.
double returning_sums_cost(const Product& part, Index depth);

/// The factor on `multiply_cost` when `depth` rows of a B that is not packed are read where they
/// lie.
double in_place_slowdown(const Product& part, Index depth);

/// Cycles in the register tiles, with operands in cache.
double multiply_cost(const Product& part, bool widens_b, bool prefetches);

}  // namespace cliffless::cpu
