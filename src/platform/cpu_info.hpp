// What the system says of the CPU, for reports and benchmarks. Plans never depend on it.
#pragma once

#include <string>

#include "core/arithmetic.hpp"

namespace cliffless {

std::string cpu_name();

/// The size of a core's data cache at level 1, 2 or 3, or 0 if the system does not say.
Index cache_bytes(int level);

}  // namespace cliffless
