#pragma once

#include <array>
#include <vector>

#include "cpu/dense/family.hpp"
#include "cpu/targets.hpp"

namespace cliffless::cpu {

/// The table's record for one family, on those micro-kernels of one instruction set that it can
/// drive.
class DenseKernel final : public Kernel {
 public:
  /// `packer` is the target whose layouts packed weights have.
  DenseKernel(const CpuModel& model, const InstructionSet& set, const Target& packer,
              const Family& family);

  /// Its micro-kernel for f32 accumulators, or null if the instruction set has none for the family.
  const MicroKernel* first_micro_kernel() const { return kernels_[0]; }

  const Family& driver() const { return family_; }
  Blocking blocking_of(const Plan& plan) const;

  std::span<const Parameter> parameters() const override { return parameters_; }
  bool serves(const Problem& problem) const override { return problem.is<ProductProblem>(); }
  const char* unsupported(const Problem& given) const override;
  void candidates(const Problem& given, int threads,
                  FunctionRef<void(const Plan&)> offer) const override;
  const char* refusal(const Problem& given, const Plan& plan) const override;
  double cost(const Problem& problem, const Plan& plan) const override;
  Plan refit(const Plan& plan, const Problem& from, const Problem& to) const override;
  std::string_view order() const override { return first_micro_kernel()->order; }
  bool mirrors(const Problem& /*problem*/, const Plan& plan) const override {
    return family_.swap_mirrors && blocking_of(plan).swap != 0;
  }
  std::optional<int> levels(const Plan& plan) const override;
  const MicroKernel* micro_kernel(const Problem& problem) const override {
    return kernel_for(problem.accumulator_type());
  }
  void run(const Problem& given, const Plan& plan, const Arguments& arguments,
           const Context& context) const override;

  /// Part of a product with no batch. The arguments' A and C begin at its corner.
  struct Window {
    Index rows;
    Index first_column;
    Index cols;
    RoundedRows rounded{};
  };
  /// On this thread, and with the bits that the plan gives the whole.
  void run_window(const ProductProblem& whole, const Plan& plan, const ProductArguments& arguments,
                  const Window& window) const;
  /// Windows begin at multiples of this many columns, and are best with at most so many rows.
  Index window_unit(const ProductProblem& whole, const Plan& plan) const;
  Index window_rows(const Plan& plan) const;
  /// How it rounds activations for weights of a format, or null if it takes them as they are.
  Round rounding(DType weights) const;

 private:
  const MicroKernel* kernel_for(DType accumulator) const;
  Plan plan_of(const Blocking& blocking, int threads) const;
  /// For planning: it has no data.
  Product product_of(const ProductProblem& problem, Index swap) const;
  double flat_cost(const ProductProblem& problem, const Plan& plan) const;
  void offer_tilings(const Product& whole, Index products, Blocking blocking, int threads,
                     FunctionRef<void(const Plan&)> offer) const;

  const CpuModel& model_;
  const InstructionSet& set_;
  const Target& target_;
  const Target& packer_;
  const Family& family_;
  /// For accumulators of f32, f64, c64 and c128. Where there is no complex one, the real one
  /// serves.
  std::array<const MicroKernel*, 4> kernels_{};
  std::vector<Parameter> parameters_;
};

}  // namespace cliffless::cpu
