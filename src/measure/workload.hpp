#pragma once

#include <cliffless/linear.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel.hpp"
#include "measure/device_copy.hpp"
#include "measure/operations.hpp"
#include "measure/tensor.hpp"
#include "measure/traffic.hpp"

namespace cliffless {

/// Terms that a benchmark's check recomputes.
inline constexpr Index kCheckedTerms = Index{1} << 22;

/// Random operands for a problem, to be run through the public API as a user would. They are
/// on the problem's device, and a run returns when it has ended there.
class Workload {
 public:
  /// When `cold`, successive runs take turns through more copies than the caches hold. Operands
  /// start `offset` bytes past a cache line, as Tensor rounds that; packed weights are always
  /// aligned.
  Workload(const Problem& problem, bool cold, Index offset = 0);

  const Problem& problem() const { return problem_; }

  /// Poses another problem on the same memory, as a caller does with slices of one buffer. It must
  /// fit in the constructor's: see `fits_in`.
  void reshape(const Problem& problem);

  void run(const Options& options);
  /// Without the API: for a plan whose kernel need not be in the table.
  void run_plan(const Plan& plan);
  /// The operands for the next run.
  Arguments take_turn();

  /// Makes the next run use the first copy, with its output all NaNs, or its input fresh if in
  /// place.
  void reset();
  /// Calls `run` after that, and describes a wrong element if there is one.
  std::optional<std::string> check(FunctionRef<void()> run, Shortcuts shortcuts = {},
                                   Index most_terms = kCheckedTerms);
  std::optional<std::string> check(const Options& options);
  /// Of the first copy, with any gaps.
  std::span<const std::byte> output() const;

  /// The bytes that runs cycle through.
  Index working_set() const;
  /// The operands' memory, if it is on the host and all runs use the same. An operand with gaps
  /// gives as many adjacent bytes as its elements have.
  std::optional<Regions> regions() const;

 private:
  struct Memory {
    Tensor tensor;
    DeviceCopy device_copy;
  };

  const Memory& written() const { return views_.in_place ? memory_.front() : memory_.back(); }
  /// Points the views at the next copy, and returns its packed weights, if any.
  const PackedMatrix* advance();

  Problem problem_;
  OperandViews views_;
  Index copies_;
  Index next_ = 0;
  /// Of each input, and then of the output.
  std::vector<Memory> memory_;
  std::vector<PackedMatrix> packed_;
};

/// Those of a plan, or of the one that a call would take.
Shortcuts shortcuts_of(const Problem& problem, const Plan& plan);
Shortcuts shortcuts_of(const Problem& problem, int threads, std::string_view forced);

/// Whether a problem can run on the operands of `room`: it has the same types and packed weights,
/// and reaches no further.
bool fits_in(const Problem& problem, const Problem& room);

/// The bytes of a warm workload.
Index footprint(const Problem& problem);

/// Refuses a problem that would not fit in memory, that its device cannot solve, or whose output
/// overlaps itself.
void check_can_run(const Problem& problem);

}  // namespace cliffless
