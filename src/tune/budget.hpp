// How little time a tuning can do with.
#pragma once

#include <cliffless/tune.hpp>

#include "core/problem.hpp"

namespace cliffless {

/// The seconds by which a tuning may pass its budget, to finish a comparison.
inline constexpr double kOverrun = 1;

/// For each problem, the seconds in which a fast machine would compare two plans. Refuses a budget
/// that cannot cover them all.
std::vector<double> least_seconds(const std::vector<Problem>& problems, int threads,
                                  const TuneOptions& options);

}  // namespace cliffless
