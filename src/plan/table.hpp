// The table of kernels. Dispatch, `explain`, the benchmarks and the tests all walk it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/kernel.hpp"
#include "platform/isa.hpp"

namespace cliffless {

namespace cpu {
struct CpuModel;
struct InstructionSet;
}  // namespace cpu

struct Record {
  std::unique_ptr<const Kernel> kernel;
  /// Why this process cannot run it, or null.
  const char* unavailable;
  /// The planner chooses among these: all that are available, but for those whose family a faster
  /// instruction set has on the same types.
  bool preferred;
  /// The instruction set of a CPU kernel.
  std::optional<Isa> isa{};
};

/// A device's kernels. The CPU's are all that this build has, the fastest instruction set's first.
const std::vector<Record>& kernel_table(Device device = {});

/// The table of any CPU, whose plans can be compared on this one. It refers to `model`.
std::vector<Record> make_cpu_table(const cpu::CpuModel& model,
                                   FunctionRef<const char*(const cpu::InstructionSet&)> why_not);

/// cpu/order.hpp's rule, for the CPU that has this table.
Order strict_order(const Problem& problem, std::span<const Record> table);

/// Those from which the planner chooses.
std::vector<const Kernel*> preferred_kernels(Device device);

}  // namespace cliffless
