// Problem -> Plan. Problems are simplified and have no empty axis.
#pragma once

#include <string>
#include <vector>

#include "core/kernel.hpp"

namespace cliffless {

/// Such a product goes straight to the direct kernel: finding a plan would take longer.
bool is_tiny(const Problem& problem);

/// The plan of least estimated cost on at most `threads` threads. When strict, only among those
/// that sum in the order of the best plan for one thread, so that threads never change a bit.
Plan modelled_plan(const Problem& problem, int threads);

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

/// The same, remembered by this thread.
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

}  // namespace cliffless
