// The table's records for conversion and softmax.
#pragma once

#include <memory>

#include "core/kernel.hpp"
#include "cpu/model.hpp"
#include "cpu/targets.hpp"

namespace cliffless::cpu {

/// `runs` converts along the output's rows; `transpose` takes square tiles through the cache.
std::unique_ptr<const Kernel> make_convert_kernel(const CpuModel& model, const InstructionSet& set,
                                                  bool transposes);

/// `along` has one softmax in a vector, and `across` one in each lane.
std::unique_ptr<const Kernel> make_softmax_kernel(const CpuModel& model, const InstructionSet& set,
                                                  bool across);

}  // namespace cliffless::cpu
