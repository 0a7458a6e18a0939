// The rule that fixes a strict result's bits. It looks at types, shape and strides, and never at
// the CPU. docs/accuracy.md states it for users: a change here changes their results.
#pragma once

#include "core/kernel.hpp"

namespace cliffless::cpu {

Order strict_order(const Problem& problem);

}  // namespace cliffless::cpu
