// What the drop-in needs of the pool to run OpenBLAS's tasks on it.
#pragma once

#include <cliffless/options.hpp>

#include "core/front_ends.hpp"

namespace cliffless {

/// Runs task(state, 0) to task(state, count - 1) at once, each on a thread of its own, so they may
/// wait for each other. Task 0 runs on the caller and the others on the library's pool. It may be
/// called beside other callers, from a task, and after fork. Returns false, having run nothing, if
/// that many threads cannot be had. It leaves the floating-point mode alone.
CLIFFLESS_FOR_FRONT_ENDS bool run_together(int count, Executor::Task task, void* state);

/// Whether set_default_threads has set a count, which then comes before any that a host has.
CLIFFLESS_FOR_FRONT_ENDS bool has_chosen_threads();

}  // namespace cliffless
