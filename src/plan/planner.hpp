// Problem -> Plan. Problems are simplified and have no empty axis.
#pragma once

#include <string>
#include <vector>

#include "plan/table.hpp"

namespace cliffless {

/// The plan of least estimated cost on at most `threads` threads. When strict on the CPU, only
/// among those with the order of summation that cpu/order.hpp fixes.
Plan modelled_plan(const Problem& problem, int threads, std::span<const Record> table);
inline Plan modelled_plan(const Problem& problem, int threads) {
  return modelled_plan(problem, threads, kernel_table(problem.device()));
}

struct Choice {
  Plan plan;
  /// "cost model", "forced", or which tuning record it is from.
  std::string source;
  bool tuned = false;
  /// Why nearer records were not used.
  std::vector<std::string> notes{};
};

/// The nearest tuning record's plan that applies, and when strict gives the same bits as the
/// modelled plan. Failing that, the modelled plan.
///
/// `forced` names a kernel and any of its parameters, as Options::plan does. If that makes no
/// sense or cannot solve the problem, this throws std::invalid_argument.
Choice choose(const Problem& problem, int threads, std::string_view forced = {});
inline Plan choose_plan(const Problem& problem, int threads, std::string_view forced = {}) {
  return choose(problem, threads, forced).plan;
}

/// The same, remembered by this thread. A short strict problem that is new may first get the plan
/// of a near one, which has the same bits, since planning would take a large share of its time.
Plan cached_plan(const Problem& problem, int threads, std::string_view forced);

/// How one record of the table fared.
struct Verdict {
  std::string kernel;
  /// Its best plan and that plan's cycles; empty and 0 if it has none.
  std::string plan;
  double cost = 0;
  /// Why it lost; empty for the winner.
  std::string reason;
};

std::vector<Verdict> explain_choice(const Problem& problem, int threads, std::string_view forced);

/// Whether a tuning has kept a plan for a small product. Those then do not skip the planner.
bool has_small_tunings();

}  // namespace cliffless
