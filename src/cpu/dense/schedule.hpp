// Cuts a batch of products into tasks for a family, and runs them.
#pragma once

#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// The first product of the problem's batch, transposed if `swap` is set.
Product orient(const Target& target, const Problem& problem, const Arguments& arguments, bool swap);

/// Bytes of a buffer for the sums of this part of C: none if they can be kept in C itself.
Index sums_bytes(const Product& part);

/// Bytes that a split along K keeps for each chunk.
Index chunk_sums_bytes(const Product& whole);
/// How many chunks a split sums before it adds them up, to bound that memory.
Index chunks_a_wave(const Product& whole);

void run_tasks(const Family& family, const Target& target, const Problem& problem,
               const Blocking& blocking, const Arguments& arguments, const Context& context,
               int threads);

/// C = beta·C + bias, for a product with no terms. A and B are not read.
void scale_output(const Target& target, const Problem& problem, Arguments arguments,
                  const Context& context, int threads);

}  // namespace cliffless::cpu
