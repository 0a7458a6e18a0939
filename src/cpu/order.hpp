// The rule that fixes a strict result's bits. It looks at types, shape and strides, and of the CPU
// only at whether it has bf16 dot products, or a matrix unit. docs/accuracy.md states it for users:
// a change here changes their results.
#pragma once

#include "core/kernel.hpp"

namespace cliffless::cpu {

/// Whether a CPU that has one takes its order, and not the one below.
bool suits_matrix_unit(const Problem& problem);

Order strict_order(const Problem& problem, bool has_bf16_dot);
Order strict_order(const ProductProblem& problem, bool has_bf16_dot);

}  // namespace cliffless::cpu
