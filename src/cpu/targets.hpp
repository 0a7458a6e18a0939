#pragma once

#include <span>

#include "cpu/target.hpp"

namespace cliffless::cpu {

/// The targets in this build, the fastest first.
std::span<const Target* const> all_targets();

/// Why this process may not use the target, or null if it may.
const char* unavailable(const Target& target);

/// The fastest that is available.
const Target& best_target();

}  // namespace cliffless::cpu
