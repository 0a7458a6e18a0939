#pragma once

#include "core/problem.hpp"

namespace cliffless {

/// Plans and runs a simplified problem with a non-empty output.
void run_problem(const Problem& problem, const Arguments& arguments, const Options& options,
                 int threads);

}  // namespace cliffless
