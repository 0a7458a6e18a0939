#include "survey/benchmark.hpp"

#include "measure/workload.hpp"
#include "plan/planner.hpp"

namespace cliffless {

std::vector<Measurement> bench_problem(const Problem& problem, Index offset,
                                       const std::vector<int>& threads,
                                       const BenchSettings& settings, Limits& limits) {
  Workload workload(problem, settings.cold, offset);
  std::vector<Measurement> results;
  for (const int count : threads) {
    const Options options{problem.accuracy(), count, settings.plan};
    const std::optional<std::string> error = workload.check(options);
    const Plan plan = choose_plan(problem, count, settings.plan);
    const int allowed = std::max(count, plan.threads);
    LimitGauge gauge(
        limits.probes(problem, workload.working_set(), allowed, settings.plan, workload.regions()));
    const Timing timing = time_in_turns(
        settings.budget, [&] { workload.run(options); },
        [&](double seconds) { gauge.measure_beside(seconds); });
    results.push_back({problem, allowed, to_string(plan), timing, gauge.binding(), error, offset});
  }
  return results;
}

}  // namespace cliffless
