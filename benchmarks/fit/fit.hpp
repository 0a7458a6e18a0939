#pragma once

#include <iosfwd>

#include "survey/plan_timings.hpp"

namespace cliffless::fit {

/// Changes `timings.model` so that the planner loses little on these problems.
void fit_model(PlanTimings& timings, std::span<const TimedProblem> problems);

/// As a file of src/cpu/models.
void write_model(const cpu::CpuModel& model, std::ostream& file);

}  // namespace cliffless::fit
