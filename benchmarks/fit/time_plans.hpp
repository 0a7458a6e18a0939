#pragma once

#include "survey/plan_timings.hpp"

namespace cliffless::fit {

/// This CPU, with the instruction sets and threads that the process may use.
TimedCpu this_cpu();

/// Times the candidates that have a chance of being the fastest, in turns. Each round is run
/// `patience` times.
TimedProblem time_plans(const PlanTimings& timings, const Problem& problem, int patience);

}  // namespace cliffless::fit
