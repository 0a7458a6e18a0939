// How the search tries plans. It knows a device only through `Trials`.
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
  /// Trials that run elsewhere call `waiting` many times a second until they end. If that throws,
  /// so does the method that waited, and no other may be called.
  virtual void while_waiting(const std::function<void()>& /*waiting*/) {}
};

/// The operands could not be made, so no plan can be tried.
struct NoTrials : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Checks on the problem itself, and on small ones of its kind with odd sizes.
std::unique_ptr<Trials> workload_trials(const Problem& problem, bool cold);

using MakeTrials = std::function<std::unique_ptr<Trials>()>;
using Kernels = std::vector<const Kernel*>;

/// Runs what `make` returns in a forked child, and starts another after a crash or a hang. Plans
/// are of these kernels.
std::unique_ptr<Trials> isolated(const Kernels& kernels, const MakeTrials& make);

/// The same in a new program, since a device's driver does not survive `fork`. That program calls
/// `serve_trials` with the same list of kernels.
std::unique_ptr<Trials> isolated(const Kernels& kernels, const std::vector<std::string>& command);
[[noreturn]] void serve_trials(const Kernels& kernels, const MakeTrials& make) noexcept;

}  // namespace cliffless
