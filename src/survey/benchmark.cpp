#include "survey/benchmark.hpp"

#include "measure/workload.hpp"
#include "plan/planner.hpp"

namespace cliffless {

std::vector<Measurement> bench_problem(const Problem& problem, const std::vector<int>& threads,
                                       const BenchSettings& settings, Limits& limits) {
  Workload workload(problem, settings.cold);
  std::vector<Measurement> results;
  for (const int count : threads) {
    const Options options{problem.accuracy, count, settings.plan};
    const std::optional<std::string> error = workload.check(options);
    const Plan plan = choose_plan(problem, count, settings.plan);
    const int allowed = std::max(count, plan.threads);
    const double limit = limits.seconds(problem, workload.working_set(), allowed, settings.plan);
    results.push_back({problem, allowed, to_string(plan),
                       time_calls(settings.budget, [&] { workload.run(options); }), limit, error});
  }
  return results;
}

}  // namespace cliffless
