#pragma once

#include "core/kernel.hpp"

namespace cliffless {

/// Plans and runs a simplified problem with a non-empty output. `forced` is Options::plan.
void run_problem(const Problem& problem, const Arguments& arguments, std::string_view forced,
                 const Context& context, int threads);

}  // namespace cliffless
