#pragma once

#include "core/function_ref.hpp"
#include "core/kernel.hpp"

namespace cliffless {

/// Runs task(0) to task(count - 1) on at most `threads` of the context's threads, in the standard
/// floating-point mode. If tasks throw, one of their exceptions is thrown once all have ended.
void parallel_for(const Context& context, Index count, int threads, FunctionRef<void(Index)> task);

}  // namespace cliffless
