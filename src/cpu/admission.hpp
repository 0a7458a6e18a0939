// Kernels on matrix instructions have run on few CPUs or none, so each is checked before it is
// used.
#pragma once

#include "cpu/targets.hpp"

namespace cliffless::cpu {

/// Null if the set's own micro-kernel agrees with plain loops on a small product. Otherwise it
/// gives a reason, and warns once.
const char* failed_check(const InstructionSet& set);

/// `unavailable`, or for Arm's matrix instructions `failed_check`.
const char* not_admitted(const InstructionSet& set);

/// Why a product may not use this instruction set's matrix unit, or null. The first call asks the
/// system for the tile registers, and checks the micro-kernel. Ask only for a problem that would
/// use them: afterwards the process needs larger signal stacks.
const char* matrix_unit_refusal(const InstructionSet& set);

}  // namespace cliffless::cpu
