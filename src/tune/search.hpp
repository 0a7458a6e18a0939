#pragma once

#include <cliffless/tune.hpp>
#include <cmath>

#include "tune/space.hpp"
#include "tune/trials.hpp"

namespace cliffless {

struct SearchLimits {
  double budget = 60;
  bool exhaustive = false;
  /// The seconds that the first plan's check might take.
  double first_patience = 1;
  /// Later plans get ten times what the first took, and at least this.
  double least_patience = 1;
  /// The seconds past the budget that may go to confirming a winner.
  double overrun = 1;
  /// The seconds from the start after which even a trial that is running is given up: until two
  /// plans have been compared, and from then on.
  double first_deadline = INFINITY;
  double deadline = INFINITY;
};

/// The deadline came before two plans had been compared.
struct OutOfTime : std::exception {};

/// Fills in all of a Tuning but its problem and threads. `go_on(candidates, speedup)` is called
/// for each candidate, and ten times a second. It may end the search, which then has half a second
/// to confirm its best plan. If no plan had been tried by then, there are no candidates.
Tuning search(const Space& space, Trials& trials, const SearchLimits& limits,
              FunctionRef<bool(std::size_t, double)> go_on);

}  // namespace cliffless
