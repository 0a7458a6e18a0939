#pragma once

#include "survey/plan_timings.hpp"

namespace cliffless::fit {

/// This CPU, with the instruction sets and threads that the process may use.
TimedCpu this_cpu();

/// Times the candidates that have a chance of being the fastest, in turns.
TimedProblem time_plans(const PlanTimings& timings, const Problem& problem);

}  // namespace cliffless::fit
