#pragma once

#include <vector>

#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// The table's record for one family on one target.
class DenseKernel final : public Kernel {
 public:
  DenseKernel(const Target& target, const Family& family);

  std::span<const Parameter> parameters() const override { return parameters_; }
  bool serves(Op op) const override { return is_product(op); }
  const char* unsupported(const Problem& problem) const override;
  void candidates(const Problem& problem, int threads,
                  FunctionRef<void(const Plan&)> offer) const override;
  const char* refusal(const Problem& problem, const Plan& plan) const override;
  double cost(const Problem& problem, const Plan& plan) const override;
  Plan refit(const Plan& plan, const Problem& from, const Problem& to) const override;
  std::string_view order() const override { return family_.order; }
  /// Swapped, a complex dot product has the two products of each Im(a·b) the other way round.
  bool mirrors(const Problem& /*problem*/, const Plan& plan) const override {
    return &family_ == &kComplexDot && blocking_of(plan).swap != 0;
  }
  std::optional<int> levels(const Plan& plan) const override;
  void run(const Problem& problem, const Plan& plan, const Arguments& arguments,
           const Context& context) const override;

 private:
  Blocking blocking_of(const Plan& plan) const;
  Plan plan_of(const Blocking& blocking, int threads) const;
  void offer_tilings(const Product& whole, Index products, Blocking blocking, int threads,
                     FunctionRef<void(const Plan&)> offer) const;

  const Target& target_;
  const Family& family_;
  std::vector<Parameter> parameters_;
  std::vector<Index Blocking::*> values_;
};

}  // namespace cliffless::cpu
