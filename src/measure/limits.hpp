#pragma once

#include <map>

#include "core/problem.hpp"

namespace cliffless {

namespace cpu {
struct Instruction;
}

/// Bytes that will not stay in any cache between uses.
Index beyond_cache_bytes(Device device = {});

/// A device's ceilings, each measured when first asked for, as the best of many short runs.
class Limits {
 public:
  explicit Limits(Device device = {}) : device_(device) {}

  /// Operations a second in vector FMAs, counting two for each lane.
  double flops(DType accumulator, int threads);

  /// Bytes a second when reading a working set of about this size over and over. If it `copies`,
  /// bytes read and written by a copy from one half to the other.
  double bandwidth(Index working_set, int threads, bool copies = false);

  /// The least time in which the limits allow the work. On the CPU, a product's arithmetic is held
  /// to the instruction that its plan multiplies with. `forced` is as Options::plan.
  double seconds(const Problem& problem, Index working_set, int threads,
                 std::string_view forced = {});

 private:
  double flops(const cpu::Instruction& instruction, int threads);

  Device device_;
  /// On a device, by the bytes of a real.
  std::map<Index, double> flops_;
  /// Instructions a second, by their probe and the threads.
  std::map<std::pair<std::uintptr_t, int>, double> rates_;
  std::map<std::tuple<Index, int, bool>, double> bandwidth_;
};

/// The bytes that a problem must read or write at least once.
Index least_traffic(const Problem& problem);

}  // namespace cliffless
