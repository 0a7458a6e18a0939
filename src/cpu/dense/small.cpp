#include "cpu/dense/small.hpp"

#include "cpu/dense/schedule.hpp"
#include "cpu/order.hpp"
#include "cpu/targets.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

/// In lanes, with a side over 48.
constexpr Index kMostLongFmas = 1 << 15;
/// A second thread repays dot products sooner, since they wait for their operands.
constexpr Index kMostDotFmas = 1 << 16;

struct Way {
  const Family* family = nullptr;
  bool swap = false;
};

Way way_for(const ProductProblem& p) {
  const DType type = p.c.dtype;
  if (!may_be_small(p.m, p.n, p.k) || p.on_device() || !p.batch.empty() || p.packed ||
      p.a.dtype != type || p.b.dtype != type || p.accumulator_type() != type || p.c.col_stride != 1)
    return {};
  const Index fmas = p.m * p.n * p.k * (is_complex(type) ? 4 : 1);
  if (fmas > kMostSmallFmas) return {};
  const Order order = strict_order(p, false);  // These types are never bf16.
  if (order.name == "lanes" && p.a.col_stride == 1) {
    const bool is_short = greater(greater(p.m, p.n), p.k) <= 48;
    if (p.b.col_stride != 1) return {is_short && p.b.row_stride == 1 ? &kTiled : nullptr};
    return {is_short || (p.n >= 4 && fmas <= kMostLongFmas) ? &kDirect : nullptr};
  }
  if (order.name != "dots" || fmas > kMostDotFmas ||
      (p.m + p.n) * p.k * size_of(type) > kMostDotBytes)
    return {};
  // Swapped, the sums can stay in C only if its columns are contiguous.
  const bool may_swap = p.c.row_stride == 1;
  if (!is_complex(type) && p.m * p.n == 2) {
    // Two columns whose elements alternate are read in place too.
    if (p.a.col_stride == 1 && p.n == 2 && p.b.row_stride == 2 && p.b.col_stride == 1)
      return {&kDot};
    if (p.b.row_stride == 1 && p.m == 2 && p.a.col_stride == 2 && p.a.row_stride == 1 && may_swap)
      return {&kDot, true};
  }
  if (p.a.col_stride != 1 || p.b.row_stride != 1) return {};
  if (!is_complex(type)) return {&kDot, p.m > p.n && may_swap};
  return {!order.mirrored || may_swap ? &kComplexDot : nullptr, order.mirrored};
}

template <class T>
void run(const Way& way, const ProductProblem& problem, const ProductArguments& arguments) {
  const Target& target = best_target();
  const DenseRoutines<T>& routines = target.routines<T>();
  const Family& family = *way.family;
  const MicroKernel& gemm = is_complex(problem.c.dtype) ? routines.complex_gemm : routines.gemm;
  const Product whole = orient(cpu_model(), target, family.role == gemm.role ? gemm : routines.dot,
                               problem, arguments, way.swap);
  const Blocking blocking{.kc = kLongestSmall, .copy_b = 1};
  const Scratch scratch(Scratch::Use::task, family.scratch(whole, blocking));
  family.compute<T>()(whole, blocking,
                      {static_cast<T*>(arguments.c), whole.c.row_stride * whole.parts(),
                       static_cast<T>(arguments.alpha), static_cast<T>(arguments.beta)},
                      {scratch.data()});
}

}  // namespace

const Family* small_family(const Problem& problem) {
  return problem.is<ProductProblem>() ? way_for(problem.as<ProductProblem>()).family : nullptr;
}

bool run_if_small(const ProductProblem& problem, const ProductArguments& arguments) {
  const Way way = way_for(problem);
  if (way.family == nullptr) return false;
  (part_of(problem.c.dtype) == DType::f64 ? run<double> : run<float>)(way, problem, arguments);
  return true;
}

}  // namespace cliffless::cpu
