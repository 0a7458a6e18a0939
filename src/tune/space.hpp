#pragma once

#include <vector>

#include "core/kernel.hpp"

namespace cliffless {

/// The plans that a tuning chooses among: for each kernel, every mix of the values that its own
/// candidates have, with cache blocks also smaller and larger. None is refused.
struct Space {
  /// The cost model's choice, then the kernels' own candidates, then the rest: each by cost.
  std::vector<Plan> plans;
  std::size_t offered = 0;
};

/// When strict, it has only plans that give the bits of `usual`.
Space space_of(const Problem& problem, int threads, const Plan& usual,
               std::span<const Kernel* const> kernels);

/// Whether two plans of one kernel differ in one parameter, or in their threads.
bool are_neighbours(const Plan& a, const Plan& b);

}  // namespace cliffless
