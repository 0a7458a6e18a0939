// The kernel record and the plan: what the table holds, and what the planner returns.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/function_ref.hpp"
#include "core/parameter.hpp"
#include "core/problem.hpp"

namespace cliffless {

class Kernel;
namespace cpu {
struct MicroKernel;
}
namespace gpu {
class Stream;
}

/// A kernel with values for its parameters.
struct Plan {
  static constexpr int kMaxParameters = 10;

  const Kernel* kernel = nullptr;
  int threads = 1;
  std::array<Index, kMaxParameters> values{};

  friend bool operator==(const Plan&, const Plan&) = default;
};

/// "avx2.tiled,swap=0,tm=1026,...,threads=2", which Options::plan takes back.
std::string to_string(const Plan& plan);

/// Where a kernel runs. Scratch memory belongs to each thread (platform/scratch.hpp).
struct Context {
  /// Null for the library's pool.
  Executor* executor = nullptr;
  /// For a device's kernels.
  gpu::Stream* stream = nullptr;
};

/// One way to solve problems on one target. Methods that take a problem expect it simplified,
/// with no empty axis; those that take a plan expect one that `refusal` let pass.
class Kernel {
 public:
  Kernel(std::string_view target, std::string_view family) : target_(target), family_(family) {}
  virtual ~Kernel() = default;

  /// The instruction set that it needs, as CLIFFLESS_MAX_ISA names it, or the kind of device.
  std::string_view target() const { return target_; }
  std::string_view family() const { return family_; }
  /// "target.family". Names are stable.
  std::string name() const;

  virtual std::span<const Parameter> parameters() const = 0;
  /// Whether its plans say how many of the host's threads to use.
  virtual bool has_threads() const { return true; }

  /// Whether it is for that operation.
  virtual bool serves(const Problem& problem) const = 0;
  /// For an operation that it serves: why no plan of this kernel can solve the problem, or null.
  /// The methods below expect null.
  virtual const char* unsupported(const Problem& problem) const = 0;

  /// Offers the plans worth comparing on `threads` threads, some of which may be refused.
  virtual void candidates(const Problem& problem, int threads,
                          FunctionRef<void(const Plan&)> offer) const = 0;

  /// Why the plan cannot solve the problem, or null if it can.
  virtual const char* refusal(const Problem& problem, const Plan& plan) const = 0;

  /// Estimated cycles.
  virtual double cost(const Problem& problem, const Plan& plan) const = 0;

  /// The like of a plan, for a problem of the same kind with other sizes. For the same problem, it
  /// gives one form to plans that do the same. The result may be refused.
  virtual Plan refit(const Plan& plan, const Problem& from, const Problem& to) const = 0;

  /// Kernels that compete, and have the same order of summation give the same bits, in any plan.
  virtual std::string_view order() const = 0;
  /// The exception: whether the plan takes the terms in the mirror image of that order.
  virtual bool mirrors(const Problem& /*problem*/, const Plan& /*plan*/) const { return false; }

  /// For a plan with a norm-wise error bound, its levels of Strassen's algorithm: 0 for 3M alone.
  virtual std::optional<int> levels(const Plan& /*plan*/) const { return std::nullopt; }

  /// What would keep the plan from running as it says, if that can be known before a call.
  virtual std::string caveat(const Problem& /*problem*/, const Plan& /*plan*/) const { return ""; }

  /// On the CPU, the record that does its arithmetic.
  virtual const cpu::MicroKernel* micro_kernel(const Problem& /*problem*/) const { return nullptr; }

  virtual void run(const Problem& problem, const Plan& plan, const Arguments& arguments,
                   const Context& context) const = 0;

 private:
  std::string_view target_;
  std::string_view family_;
};

/// The like of a plan for another problem, if its kernel can solve that so.
std::optional<Plan> fitted_plan(const Plan& plan, const Problem& from, const Problem& to);

/// An order of summation. Plans with the same one give the same bits.
struct Order {
  std::string_view name;
  bool mirrored = false;

  friend bool operator==(const Order&, const Order&) = default;
};

inline Order order_of(const Problem& problem, const Plan& plan) {
  return {plan.kernel->order(), plan.kernel->mirrors(problem, plan)};
}

/// Whether a plan may stand in for the usual one: when strict, only if it gives the same bits.
inline bool may_replace(const Problem& problem, const Plan& plan, const Plan& usual) {
  return problem.accuracy() == Accuracy::relaxed ||
         order_of(problem, plan) == order_of(problem, usual);
}

}  // namespace cliffless
