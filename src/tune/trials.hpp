// How the search tries plans. It knows no device: each gives it an implementation of `Trials`.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>

#include "core/kernel.hpp"

namespace cliffless {

/// Plans for one problem. A plan that fails makes a method throw, with the cause as its message.
class Trials {
 public:
  virtual ~Trials() = default;

  /// Builds the plan, and checks its answers. Either method may give up after `patience` seconds.
  virtual void check(const Plan& plan, double patience) = 0;
  /// One sample of the seconds that a call takes.
  virtual double time(const Plan& plan, double patience) = 0;
  /// Seconds on the clock that budgets are measured by.
  virtual double now() = 0;
};

/// The operands could not be made, so no plan can be tried.
struct NoTrials : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Checks on the problem itself, and on small ones of its kind with odd sizes.
std::unique_ptr<Trials> cpu_trials(const Problem& problem, bool cold);

/// Runs what `make` returns in a child process, and starts another after a crash or a hang.
std::unique_ptr<Trials> isolated(std::function<std::unique_ptr<Trials>()> make);

}  // namespace cliffless
