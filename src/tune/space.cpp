#include "tune/space.hpp"

#include <map>
#include <set>

namespace cliffless {
namespace {

/// Each parameter's values, and last the thread counts.
using Values = std::vector<std::set<Index>>;

/// Beyond this many plans of one kernel, only the neighbours of its own candidates are taken.
constexpr double kMostMixes = 200'000;

Plan with_value(Plan plan, std::size_t axis, const Values& values, Index value) {
  axis + 1 < values.size() ? void(plan.values[axis] = value)
                           : void(plan.threads = static_cast<int>(value));
  return plan;
}

void for_each_mix(const Plan& plan, const Values& values, std::size_t axis,
                  FunctionRef<void(const Plan&)> visit) {
  if (axis == values.size()) return visit(plan);
  for (const Index value : values[axis])
    for_each_mix(with_value(plan, axis, values, value), values, axis + 1, visit);
}

Index orientation_of(const Plan& plan) {
  const std::span<const Parameter> parameters = plan.kernel->parameters();
  const auto found = std::ranges::find(parameters, Parameter::Kind::orientation, &Parameter::kind);
  return found == parameters.end() ? 0 : plan.values[found - parameters.begin()];
}

Values values_of(const std::vector<Plan>& offered) {
  const std::span<const Parameter> parameters = offered.front().kernel->parameters();
  Values values(parameters.size() + 1);
  for (const Plan& plan : offered) {
    for (std::size_t i = 0; i < parameters.size(); ++i) values[i].insert(plan.values[i]);
    values.back().insert(plan.threads);
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& p = parameters[i];
    if (p.kind == Parameter::Kind::flag) values[i] = {0, 1};
    if (p.kind != Parameter::Kind::block) continue;
    const Index least = *values[i].begin();
    const Index most = *values[i].rbegin();
    for (const Index value : {least / 4, least / 2, most * 2})
      values[i].insert(std::clamp(round_up(value, p.unit), greater(p.least, p.unit), p.most));
  }
  return values;
}

}  // namespace

Space space_of(const Problem& problem, int threads, const Plan& usual,
               std::span<const Kernel* const> kernels) {
  std::set<std::tuple<const Kernel*, int, decltype(Plan::values)>> seen;
  const auto is_new = [&](const Plan& plan) {
    return seen.emplace(plan.kernel, plan.threads, plan.values).second;
  };
  const auto admit = [&](const Plan& plan, std::multimap<double, Plan>& ranked) {
    const Plan plain = plan.kernel->refit(plan, problem, problem);
    if (plain.kernel->refusal(problem, plain) != nullptr || !may_replace(problem, plain, usual))
      return false;
    if (is_new(plain)) ranked.emplace(plain.kernel->cost(problem, plain), plain);
    return true;
  };
  std::multimap<double, Plan> own;
  std::multimap<double, Plan> mixed;
  is_new(usual.kernel->refit(usual, problem, problem));
  for (const Kernel* kernel : kernels) {
    if (!kernel->serves(problem) || kernel->unsupported(problem) != nullptr) continue;
    std::array<std::vector<Plan>, 2> sides;
    for (int count = threads;; count = (count + 1) / 2) {
      kernel->candidates(problem, count, [&](const Plan& plan) {
        if (admit(plan, own))
          sides[orientation_of(plan)].push_back(kernel->refit(plan, problem, problem));
      });
      if (count == 1) break;
    }
    for (const std::vector<Plan>& offered : sides) {
      if (offered.empty()) continue;
      const Values values = values_of(offered);
      double mixes = 1;
      for (const std::set<Index>& each : values) mixes *= static_cast<double>(each.size());
      if (mixes <= kMostMixes) {
        for_each_mix(offered.front(), values, 0, [&](const Plan& plan) { admit(plan, mixed); });
        continue;
      }
      for (const Plan& plan : offered) {
        for (std::size_t axis = 0; axis < values.size(); ++axis) {
          for (const Index value : values[axis])
            admit(with_value(plan, axis, values, value), mixed);
        }
      }
    }
  }
  Space space{{usual.kernel->refit(usual, problem, problem)}, 1 + own.size()};
  for (const auto* ranked : {&own, &mixed}) {
    for (const auto& [cost, plan] : *ranked) space.plans.push_back(plan);
  }
  return space;
}

bool are_neighbours(const Plan& a, const Plan& b) {
  int differences = a.threads != b.threads ? 1 : 0;
  for (std::size_t i = 0; i < a.values.size(); ++i)
    differences += a.values[i] != b.values[i] ? 1 : 0;
  return a.kernel == b.kernel && differences == 1;
}

}  // namespace cliffless
