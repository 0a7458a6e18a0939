#pragma once

#include <cliffless/tune.hpp>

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
};

/// Fills in all of a Tuning but its problem and threads. `go_on(candidates, speedup)` may end it
/// early, after which it still confirms its best plan, briefly.
Tuning search(const Space& space, Trials& trials, const SearchLimits& limits,
              FunctionRef<bool(std::size_t, double)> go_on);

}  // namespace cliffless
