#pragma once

#include "core/function_ref.hpp"
#include "core/kernel.hpp"

namespace cliffless {

/// Runs task(0) to task(count - 1) on at most `threads` of the context's threads, in the standard
/// floating-point mode. If tasks throw, one of their exceptions is thrown once all have ended.
void parallel_for(const Context& context, Index count, int threads, FunctionRef<void(Index)> task);

/// The same, but each thread takes a stretch of neighbouring tasks before it helps with the
/// others'. So its streams go on from task to task, and a repeated call finds its share in its own
/// cache.
void parallel_stretches(const Context& context, Index count, int threads,
                        FunctionRef<void(Index)> task);

}  // namespace cliffless
