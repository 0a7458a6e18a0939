#pragma once

#include <cliffless/options.hpp>

namespace cliffless {

/// The library's pool. Workers start when first needed, spin briefly between jobs and then sleep.
/// The caller works too, and idle workers join any running job. If no thread can be started, the
/// caller works alone. A child of fork gets a new pool.
Executor& thread_pool();

}  // namespace cliffless
