#pragma once

#include <optional>
#include <string>

#include "core/problem.hpp"
#include "measure/limits.hpp"
#include "measure/timing.hpp"

namespace cliffless {

struct BenchSettings {
  std::string plan;
  bool cold = false;
  /// Seconds of samples for each problem.
  double budget = 0.25;
  /// For models; a problem has its own.
  Device device;
};

struct Measurement {
  Problem problem;
  /// The threads allowed. The plan says how many it uses.
  int threads = 1;
  std::string plan;
  Timing timing;
  /// The one that binds.
  Limit limit;
  /// Describes a wrong element.
  std::optional<std::string> error;
  /// As Workload takes it.
  Index offset = 0;
};

/// Times a problem on each of the thread counts, and checks each answer.
std::vector<Measurement> bench_problem(const Problem& problem, Index offset,
                                       const std::vector<int>& threads,
                                       const BenchSettings& settings, Limits& limits);

}  // namespace cliffless
