#pragma once

#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// The table's record for one family on one target.
class DenseKernel final : public Kernel {
 public:
  DenseKernel(const Target& target, const Family& family);

  std::span<const Parameter> parameters() const override;
  void candidates(const Problem& problem, int threads,
                  FunctionRef<void(const Plan&)> offer) const override;
  const char* refusal(const Problem& problem, const Plan& plan) const override;
  double cost(const Problem& problem, const Plan& plan) const override;
  std::string_view order() const override { return family_.order; }
  void run(const Problem& problem, const Plan& plan, const Arguments& arguments,
           const Context& context) const override;

 private:
  void offer_tilings(const Product& whole, Index products, Blocking blocking, int threads,
                     FunctionRef<void(const Plan&)> offer) const;

  const Target& target_;
  const Family& family_;
};

}  // namespace cliffless::cpu
