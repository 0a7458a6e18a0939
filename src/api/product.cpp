#include "api/product.hpp"

#include <chrono>
#include <cstdio>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/dense/schedule.hpp"
#include "cpu/targets.hpp"
#include "plan/planner.hpp"
#include "platform/settings.hpp"

namespace cliffless {
namespace {

/// The last axes of `view` are its rows and columns, as far as it has them; the others are the
/// last of the batch's.
void describe_operand(Operand& operand, const View& view, bool has_rows, bool has_cols,
                      int batch_rank) {
  int axis = view.rank();
  operand.dtype = view.dtype;
  if (has_cols) operand.col_stride = view.strides[--axis];
  if (has_rows) operand.row_stride = view.strides[--axis];
  while (axis-- > 0) {
    operand.batch_strides[--batch_rank] = view.shape[axis] == 1 ? 0 : view.strides[axis];
  }
}

Plan plan_for(const Problem& problem, int threads, std::string_view forced) {
  try {
    return cached_plan(problem, threads, forced);
  } catch (const std::invalid_argument& error) {
    refuse(to_string(problem), ": ", error.what());
  }
}

/// Returns the plan that it ran, with no kernel if there was nothing to multiply.
Plan run_quietly(const Problem& problem, const Arguments& arguments, const Options& options,
                 int threads) {
  const Context context{options.executor};
  if (problem.k == 0 || arguments.alpha == 0) {
    cpu::scale_output(cpu::best_target(), problem, arguments, context, threads);
    return {};
  }
  const Plan plan = plan_for(problem, threads, options.plan);
  plan.kernel->run(problem, plan, arguments, context);
  return plan;
}

}  // namespace

Problem describe_product(Op op, const View& a, const View& b, const View& c, Accuracy accuracy,
                         bool packed) {
  const bool has_rows = a.rank() > 1;
  const bool has_cols = b.rank() > 1;
  Problem problem;
  problem.op = op;
  problem.accuracy = accuracy;
  problem.packed = packed;
  problem.device = c.device;
  problem.m = has_rows ? a.shape[a.rank() - 2] : 1;
  problem.n = has_cols ? b.shape.back() : 1;
  problem.k = a.shape.back();
  const int batch_rank = c.rank() - (has_rows ? 1 : 0) - (has_cols ? 1 : 0);
  for (int axis = 0; axis < batch_rank; ++axis) problem.batch.push_back(c.shape[axis]);
  describe_operand(problem.a, a, has_rows, true, batch_rank);
  describe_operand(problem.b, b, true, has_cols, batch_rank);
  describe_operand(problem.c, c, has_rows, has_cols, batch_rank);
  simplify(problem);
  return problem;
}

void run_product(const Problem& problem, const Arguments& arguments, const Options& options,
                 int threads) {
  if (!settings().verbose) {
    run_quietly(problem, arguments, options, threads);
    return;
  }
  const auto start = std::chrono::steady_clock::now();
  const Plan plan = run_quietly(problem, arguments, options, threads);
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  const std::string line =
      concat("cliffless: ", to_string(problem), ' ',
             plan.kernel != nullptr ? to_string(plan) : "scale", ' ', took.count(), " ms\n");
  std::fputs(line.c_str(), stderr);
}

}  // namespace cliffless
