// Which micro-kernels this build has, and which of them this process may use.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "cpu/target.hpp"

namespace cliffless::cpu {

struct MatrixKernel;

/// The kernels that have one name, such as "avx512bf16".
struct InstructionSet {
  Isa isa;
  /// Whose packing and epilogues its micro-kernels go with.
  const Target* target;
  /// Whether it also has all of the target's kernels under its name, and so can solve any problem.
  bool complete;
  /// What it adds to the target's micro-kernels; the rest are null.
  std::array<const MicroKernel*, 2> own;
  /// The conversions that it does faster than the target, or null.
  const ElementRoutines* conversions = nullptr;
  /// Set if its kernels have run on no real CPU. They must then pass a check before they are used.
  bool on_trial = false;

  std::vector<const MicroKernel*> micro_kernels() const;
  /// Null unless that is what it adds.
  const MatrixKernel* matrix_unit() const;
};

/// The fastest first.
std::span<const InstructionSet> instruction_sets();

/// Why this process may not use them, or null if it may.
const char* unavailable(const InstructionSet& set);

/// The first that is available and complete. Tuning records are kept under its name.
const InstructionSet& best_instruction_set();

inline const Target& best_target() { return *best_instruction_set().target; }

}  // namespace cliffless::cpu
