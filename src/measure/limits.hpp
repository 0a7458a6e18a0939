// The machine's limits on a problem. docs/cli.md describes them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "measure/traffic.hpp"

namespace cliffless {

namespace gpu {
class Probe;
}
class ProbeMemory;

/// Measures one of the limits on a problem.
struct LimitProbe {
  /// "FMA", "bf16 dot" or "int8 dot"; "read", "copy" or "write".
  std::string_view name;
  /// Runs for a few milliseconds, and returns the least time in which the machine could now do
  /// that part of the work.
  std::function<double()> seconds;
};

struct Limit {
  std::string_view name;
  /// The time that it allows, over the time that a call took.
  double fraction = 0;
};

/// Compares calls with their limits, turn by turn, so that a change in the machine's speed cancels.
class LimitGauge {
 public:
  explicit LimitGauge(std::vector<LimitProbe> probes)
      : probes_(std::move(probes)), fractions_(probes_.size()) {}

  /// Runs each probe, straight after a turn in which a call took `seconds`.
  void measure_beside(double seconds);

  /// After one turn or more: the limit with the greatest median fraction.
  Limit binding() const;

 private:
  std::vector<LimitProbe> probes_;
  std::vector<std::vector<double>> fractions_;
};

/// Makes the probes of a device, and holds the memory that they share.
class Limits {
 public:
  explicit Limits(Device device = {}) : device_(device) {}

  /// Of a problem's memory, and of its arithmetic if that is counted. On the CPU, arithmetic is
  /// held to the instruction that the plan multiplies with. `forced` is as Options::plan.
  ///
  /// Calls cycle through `working_set` bytes. If those are just the `operands`, the probe runs on
  /// them and overwrites the output; memory of its own would compete with them for the caches.
  std::vector<LimitProbe> probes(const Problem& problem, Index working_set, int threads,
                                 std::string_view forced = {},
                                 const std::optional<Regions>& operands = {});

  // Each of these is the best of many short runs.

  /// The least time in which the limits allow the work.
  double seconds(const Problem& problem, Index working_set, int threads,
                 std::string_view forced = {});
  /// Operations a second in vector FMAs, counting two for each lane.
  double flops(DType accumulator, int threads) const;
  /// Bytes a second when reading a working set over and over.
  double bandwidth(Index working_set, int threads);

 private:
  LimitProbe fma_probe(double flops, DType accumulator, int threads) const;
  LimitProbe memory_probe(const Traffic& traffic, bool in_place, Index working_set, int threads);

  Device device_;
  std::shared_ptr<ProbeMemory> memory_;
  /// The last probe of a device's memory, with its working set and whether it copies.
  std::shared_ptr<const gpu::Probe> device_probe_;
  std::pair<Index, bool> device_probe_key_{};
};

}  // namespace cliffless
