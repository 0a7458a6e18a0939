#pragma once

#include <iosfwd>

#include "survey/plan_timings.hpp"

namespace cliffless::fit {

/// Changes `timings.model` so that the planner loses little. It takes the coefficients whose names
/// start with `part`, and the problems whose words contain it. "A,B@TEXT" gives those apart.
void fit_model(PlanTimings& timings, std::string_view part);

/// As a file of src/cpu/models.
void write_model(const cpu::CpuModel& model, std::ostream& file);

}  // namespace cliffless::fit
