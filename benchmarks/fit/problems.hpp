#pragma once

#include <vector>

#include "core/problem.hpp"

namespace cliffless::fit {

/// Problems of every operation that the planner has a choice for. Most take a few milliseconds or
/// less.
std::vector<Problem> draw_problems(unsigned seed);

}  // namespace cliffless::fit
