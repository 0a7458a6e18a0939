// Cuts a batch of products into tasks for a family, and runs them.
#pragma once

#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// The first product of the problem's batch, transposed if `swap` is set. It is run only while
/// `arguments` lives.
Product orient(const CpuModel& model, const Target& target, const MicroKernel& kernel,
               const ProductProblem& problem, const ProductArguments& arguments, bool swap);

/// Bytes of a buffer for the accumulators of this part of C: none if they can be kept in C itself.
Index accumulator_bytes(const Product& part);

/// Tiles are best in multiples of these many rows and columns.
inline Index row_unit(const Family& family, const Product& product) {
  return greater(product.elements_in(family.row_unit(product)), 1);
}
Index column_unit(const Family& family, const Product& product);

/// Part of a tile, which may be empty.
struct Piece {
  Index i;
  Index j;
  Index rows;
  Index cols;
};

/// A tapered tile is cut across its longer side: half at level 0, a quarter at level 1, and all
/// that is left at level `taper`.
Piece tapered(const Family& family, const Product& tile, const Blocking& blocking, Index level);

/// Bytes that a split along K keeps for each chunk.
Index chunk_sums_bytes(const Product& whole);
/// How many of a task's chunks it gives to one call of the family.
inline Index chunks_a_call(const Family& family, const Product& part, const Blocking& blocking) {
  return family.chunks_a_call == nullptr
             ? 1
             : lesser(family.chunks_a_call(part, blocking), blocking.split);
}
/// How many chunks a split sums before it adds them up, to bound that memory.
Index chunks_a_wave(const Product& whole);

/// `first` is what `orient` makes of the problem, or a tile of that. `rounded` is for one product
/// that is not split.
void run_tasks(const Family& family, const Product& first, const ProductProblem& problem,
               const Blocking& blocking, const ProductArguments& arguments, const Context& context,
               int threads, RoundedRows rounded = {});

/// C = beta·C + bias, for a product with no terms. A and B are not read.
void scale_output(const Target& target, const ProductProblem& problem, ProductArguments arguments,
                  const Context& context, int threads);

}  // namespace cliffless::cpu
