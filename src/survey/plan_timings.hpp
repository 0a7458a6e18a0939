// The times of the planner's candidates on one CPU, and what its choices lose against the fastest.
// docs/cost-model.md has the format of their file.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "cpu/model.hpp"
#include "plan/table.hpp"

namespace cliffless {

struct TimedPlan {
  Plan plan;
  double cycles;
};

struct TimedProblem {
  Problem problem;
  std::vector<TimedPlan> plans;
};

/// What a CPU was, when it was timed.
struct TimedCpu {
  std::string vendor;
  std::string architecture;
  /// The names of the instruction sets that were in use.
  std::vector<std::string> sets;
  cpu::Caches caches{};
  int threads = 1;
  double cycles_per_second = 0;
};

/// Plans refer to the table, and that to the model, which may be changed in place.
class PlanTimings {
 public:
  /// With the library's model for that CPU. Throws std::domain_error if this build lacks its
  /// kernels.
  explicit PlanTimings(TimedCpu timed);
  /// Throws std::invalid_argument for a file that is not right. It leaves out plans that the
  /// kernels no longer accept.
  explicit PlanTimings(std::istream& file);
  PlanTimings(const PlanTimings&) = delete;
  PlanTimings& operator=(const PlanTimings&) = delete;

  void write(std::ostream& file) const;

  /// Whether the planner may choose it, as far as a result's bits go.
  bool keeps_bits(const Problem& problem, const Plan& plan) const;

  TimedCpu cpu;
  cpu::CpuModel model;
  std::vector<Record> table;
  std::vector<TimedProblem> problems;
};

/// All that the planner might compare on at most `threads`, in any order of summation.
std::vector<Plan> candidates_in(std::span<const Record> table, const Problem& problem, int threads);

struct Loss {
  const TimedProblem* timed;
  int threads;
  /// The time of one plan over that of another, less one.
  double share;
  Plan chosen;
  Plan fastest;
};

struct Losses {
  /// For each problem on one thread and on all, the worst first.
  std::vector<Loss> each;
  /// Where the choice is not among the timed plans.
  std::vector<const TimedProblem*> untimed;

  double mean() const;
};

/// Of the planner's choice, against the fastest plan that it may choose.
Losses losses_by_model(const PlanTimings& timings);
/// Of that fastest plan, against the fastest in any order of summation.
Losses losses_by_rule(const PlanTimings& timings);

}  // namespace cliffless
