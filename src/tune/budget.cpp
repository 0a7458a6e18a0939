#include "tune/budget.hpp"

#include <cmath>
#include <numeric>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/model.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"

namespace cliffless {
namespace {

constexpr double kFilledBytesPerSecond = 4e9;
/// Two checks, the default's time, and one pair of samples.
constexpr double kCallsToCompare = 5;
/// A search has room for the 16 calls that confirm a winner in about this many times as long.
constexpr double kRoomToConfirm = 20;

}  // namespace

std::vector<double> least_seconds(const std::vector<Problem>& problems, int threads,
                                  const TuneOptions& options) {
  std::vector<double> least;
  least.reserve(problems.size());
  for (const Problem& problem : problems) {
    const Plan plan = modelled_plan(problem, threads);
    least.push_back(kCallsToCompare * plan.kernel->cost(problem, plan) /
                        cpu::cpu_model().cycles_per_second +
                    static_cast<double>(footprint(problem)) / kFilledBytesPerSecond);
  }
  const double sum = std::reduce(least.begin(), least.end());
  if (options.exhaustive || sum <= options.budget + kOverrun) return least;
  const Problem& largest = problems[std::ranges::max_element(least) - least.begin()];
  refuse("tune: a budget of ", options.budget, " s is too small for ", to_string(largest),
         problems.size() > 1 ? " and the other problems" : "", ": comparing two plans takes ",
         std::ceil(sum), " s or more, and finding a faster one about ",
         std::ceil(kRoomToConfirm * sum), " s");
}

}  // namespace cliffless
