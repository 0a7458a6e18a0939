#include <list>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "measure/timing.hpp"
#include "measure/workload.hpp"
#include "tune/trials.hpp"

namespace cliffless {
namespace {

class WorkloadTrials final : public Trials {
 public:
  WorkloadTrials(const Problem& problem, bool cold) {
    workloads_.emplace_back(problem, cold);
    for (const Index most : {13, 67})
      problem.visit([&](const auto& p) { workloads_.emplace_back(p.awkward(most), false); });
  }

  void check(const Plan& plan, double /*patience*/) override {
    for (Workload& workload : workloads_) {
      const Problem& problem = workload.problem();
      const std::optional<Plan> fitted =
          &workload == &workloads_.front()
              ? plan
              : fitted_plan(plan, workloads_.front().problem(), problem);
      if (!fitted) continue;
      if (const auto error = workload.check([&] { workload.run_plan(*fitted); },
                                            shortcuts_of(workload.problem(), *fitted), 1 << 15))
        throw std::runtime_error(concat("wrong for ", to_string(problem), ": ", *error));
    }
  }

  double time(const Plan& plan, double /*patience*/) override {
    return sample([&] { workloads_.front().run_plan(plan); });
  }

  double now() override { return clock_seconds(); }

 private:
  std::list<Workload> workloads_;
};

}  // namespace

std::unique_ptr<Trials> workload_trials(const Problem& problem, bool cold) {
  return std::make_unique<WorkloadTrials>(problem, cold);
}

}  // namespace cliffless
