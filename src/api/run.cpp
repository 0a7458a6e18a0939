#include "api/run.hpp"

#include <cstdio>
#include <utility>

#include "core/problem_text.hpp"
#include "cpu/dense/schedule.hpp"
#include "cpu/targets.hpp"
#include "gpu/families.hpp"
#include "plan/planner.hpp"
#include "platform/float_mode.hpp"

namespace cliffless {
namespace {

/// Returns the plan that it ran, with no kernel if there was nothing to multiply.
Plan run_quietly(const Problem& problem, const Arguments& arguments, std::string_view forced,
                 const Context& context, int threads) {
  // The CPU's tasks set the mode for themselves. For a device, this thread narrows alpha and beta.
  std::optional<StandardFloatMode> mode;
  if (problem.on_device()) mode.emplace();
  if (problem.is<ProductProblem>()) {
    const auto& product = problem.as<ProductProblem>();
    if (const auto& own = std::get<ProductArguments>(arguments);
        product.k == 0 || is_zero(own.alpha)) {
      product.on_device() ? gpu::scale_output(*context.stream, product, own)
                          : cpu::scale_output(cpu::best_target(), product, own, context, threads);
      return {};
    }
  }
  const Plan plan = plan_for(problem, threads, forced);
  plan.kernel->run(problem, plan, arguments, context);
  return plan;
}

}  // namespace

void VerboseLine::print() const {
  if (!start_) return;
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - *start_;
  std::fputs(concat("cliffless: ", text_, ' ', took.count(), " ms\n").c_str(), stderr);
}

Plan plan_for(const Problem& problem, int threads, std::string_view forced) {
  try {
    return cached_plan(problem, threads, forced);
  } catch (const std::invalid_argument& error) {
    refuse(to_string(problem), ": ", error.what());
  }
}

void run_problem(const Problem& problem, const Arguments& arguments, std::string_view forced,
                 const Context& context, int threads) {
  VerboseLine line;
  const Plan plan = run_quietly(problem, arguments, forced, context, threads);
  if (!line) return;
  line.add(to_string(problem), ' ', plan.kernel != nullptr ? to_string(plan) : "scale");
  if (context.stream != nullptr && !context.stream->fallback.empty())
    line.add(" (", std::exchange(context.stream->fallback, {}), ')');
  line.print();
}

}  // namespace cliffless
