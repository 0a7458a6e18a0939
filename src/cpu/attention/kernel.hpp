// The table's records for attention.
#pragma once

#include <memory>

#include "core/kernel.hpp"
#include "cpu/model.hpp"
#include "cpu/targets.hpp"

namespace cliffless::cpu {

/// `prefill` has a query in each lane, and `decode` takes dot products for a few queries.
std::unique_ptr<const Kernel> make_attention_kernel(const CpuModel& model,
                                                    const InstructionSet& set, bool prefills);

}  // namespace cliffless::cpu
