// A batch of thin products that share an operand is one product, once the other operand's rows have
// been gathered. Otherwise each of them would read the shared one again.
#pragma once

#include <optional>

#include "core/kernel.hpp"

namespace cliffless::cpu {

class Stack {
 public:
  explicit Stack(const ProductProblem& problem) : problem_(problem) {
    if (!problem.batch.empty()) arrange();
  }

  /// What the kernels solve: the problem itself, or as many of its products as are gathered at
  /// once. It is fixed by types, shape and strides, as a result's bits must be.
  const ProductProblem& flat() const { return flat_ ? *flat_ : problem_; }
  /// How many times they solve it.
  Index turns() const {
    return flat_ ? ceil_div(sharing_, together_) * problem_.batch_count() / sharing_ : 1;
  }

  using Solve = FunctionRef<void(const ProductProblem&, const ProductArguments&)>;
  /// Calls `solve` for each turn, with `flat()` or a last one that is shorter.
  void run(const ProductArguments& arguments, const Context& context, int threads,
           Solve solve) const {
    flat_ ? run_turns(arguments, context, threads, solve) : solve(problem_, arguments);
  }

 private:
  void arrange();
  void run_turns(const ProductArguments& arguments, const Context& context, int threads,
                 Solve solve) const;
  const Operand& shared() const { return shares_b_ ? problem_.b : problem_.a; }
  /// In elements, for product `item` of those that share an operand, in group `group` of such.
  Index offset(const Operand& operand, Index group, Index item) const;

  const ProductProblem& problem_;
  std::optional<ProductProblem> flat_;
  bool shares_b_ = false;
  /// Whether the results go through a buffer too.
  bool scatters_ = false;
  /// The products that share one operand, and how many of them a turn takes.
  Index sharing_ = 1;
  Index together_ = 1;
};

}  // namespace cliffless::cpu
