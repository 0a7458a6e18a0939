// The fit is a search along a few coefficients at a time, since choices are not smooth in them. It
// minimizes what choices lose. Two lesser terms keep the coefficients meaningful: the error of the
// estimates, and the distance from a model whose numbers are known to be sensible.
#include "fit.hpp"

#include <array>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <random>
#include <utility>

#include "platform/parallel.hpp"

namespace cliffless::fit {
namespace {

struct Coefficient {
  const char* name;
  const char* unit;
  double cpu::Coefficients::*value;
};

constexpr std::array kCoefficients = {
#define COEFFICIENT(name, unit) Coefficient{#name, unit, &cpu::Coefficients::name},
#include "cpu/coefficients.inc"
#undef COEFFICIENT
};

constexpr double kErrorWeight = 0.1;
constexpr double kDistanceWeight = 1e-4;
/// Losses beyond this count far more, which keeps the worst one down.
constexpr double kTolerated = 0.08;

/// A problem's plans, of those that the planner may choose.
struct Choice {
  const Problem* problem;
  std::vector<TimedPlan> plans;
  /// The first ones. The others were not worth timing, and count as twice as slow as any of those.
  std::size_t timed;
};

Choice choice_for(const PlanTimings& timings, const TimedProblem& timed) {
  Choice choice{&timed.problem, {}, 0};
  for (const TimedPlan& each : timed.plans) {
    if (timings.keeps_bits(timed.problem, each.plan)) choice.plans.push_back(each);
  }
  choice.timed = choice.plans.size();
  for (const Plan& plan : candidates_in(timings.table, timed.problem, timings.cpu.threads)) {
    if (timings.keeps_bits(timed.problem, plan) &&
        std::ranges::count(timed.plans, plan, &TimedPlan::plan) == 0)
      choice.plans.push_back({plan, 0});
  }
  return choice;
}

/// Plans whose estimates are within about `blur` of the least share the choice.
double badness(const Choice& choice, int most_threads, double blur) {
  std::vector<double> costs;
  double error = 0;
  for (const auto& [plan, cycles] : choice.plans) {
    costs.push_back(plan.kernel->cost(*choice.problem, plan));
    if (cycles > 0) error += std::pow(std::log(costs.back() / cycles), 2);
  }
  double total = kErrorWeight * error / static_cast<double>(choice.timed);
  for (const int threads : {1, most_threads}) {
    double least_cost = INFINITY;
    double least_time = INFINITY;
    for (std::size_t i = 0; i < costs.size(); ++i) {
      if (choice.plans[i].plan.threads > threads) continue;
      least_cost = std::min(least_cost, costs[i]);
      if (i < choice.timed) least_time = std::min(least_time, choice.plans[i].cycles);
    }
    if (std::isinf(least_time)) continue;
    double weights = 0;
    double losses = 0;
    for (std::size_t i = 0; i < costs.size(); ++i) {
      const double behind = (costs[i] / least_cost - 1) / blur;
      if (choice.plans[i].plan.threads > threads || behind > 10) continue;
      const double loss = std::log(i < choice.timed ? choice.plans[i].cycles / least_time : 2);
      weights += std::exp(-behind);
      losses += std::exp(-behind) * (loss + 4 * std::max(loss - kTolerated, 0.0) +
                                     40 * std::max(loss - 1.6 * kTolerated, 0.0));
    }
    total += losses / weights / 2;
  }
  return total;
}

/// To three digits, as the model's file has them.
double rounded(double x) {
  const double unit = std::pow(10, std::floor(std::log10(x)) - 2);
  return std::round(x / unit) * unit;
}

}  // namespace

void fit_model(PlanTimings& timings, std::span<const TimedProblem> problems) {
  std::vector<Choice> choices;
  for (const TimedProblem& timed : problems) {
    if (Choice choice = choice_for(timings, timed); choice.timed > 0)
      choices.push_back(std::move(choice));
  }
  cpu::Coefficients& cost = timings.model.cost;
  const cpu::Coefficients sensible = cpu::model_for({}, {}, timings.model.lanes, {}).cost;
  const auto objective = [&](double blur) {
    std::vector<double> each(choices.size());
    parallel_for({}, std::ssize(choices), timings.cpu.threads,
                 [&](Index i) { each[i] = badness(choices[i], timings.cpu.threads, blur); });
    double sum = 0;
    for (const double value : each) sum += value / static_cast<double>(each.size());
    for (const Coefficient& c : kCoefficients)
      sum += kDistanceWeight * std::pow(std::log(cost.*c.value / sensible.*c.value), 2);
    return sum;
  };
  // A coefficient that the timings say nothing of keeps its value.
  std::vector<Coefficient> fitted;
  for (const Coefficient& c : kCoefficients) {
    const auto sum_of_costs = [&] {
      double sum = 0;
      for (const Choice& choice : choices) {
        for (const auto& [plan, cycles] : choice.plans)
          sum += std::log(plan.kernel->cost(*choice.problem, plan));
      }
      return sum;
    };
    const double before = sum_of_costs();
    cost.*c.value *= 2;
    if (sum_of_costs() != before) fitted.push_back(c);
    cost.*c.value /= 2;
  }
  std::mt19937 random(choices.size());
  for (const double blur :
       {0.05, 0.05, 0.03, 0.03, 0.015, 0.015, 0.008, 0.008, 0.004, 0.004, 0.002}) {
    double best = objective(blur);
    for (const Coefficient& c : fitted) {
      for (const double factor : {2.0, 1 / 2.0, 1.3, 1 / 1.3, 1.08, 1 / 1.08, 1.02, 1 / 1.02}) {
        for (bool gains = true; gains;) {
          const double before = std::exchange(cost.*c.value, rounded(cost.*c.value * factor));
          const double now = objective(blur);
          gains = now < best - 1e-6;
          (gains ? best : cost.*c.value) = gains ? now : before;
        }
      }
    }
    // Some gains need several coefficients to move together.
    for (int trial = 0; trial < 600; ++trial) {
      const cpu::Coefficients before = cost;
      for (int moved = 0; moved < 3; ++moved) {
        double& value = cost.*fitted[random() % fitted.size()].value;
        value = rounded(value * std::exp2(static_cast<double>(random()) / 0x1p32 - 0.5));
      }
      if (const double now = objective(blur); now < best) {
        best = now;
      } else {
        cost = before;
      }
    }
  }
}

void write_model(const cpu::CpuModel& model, std::ostream& file) {
  file << "// Fitted to benchmarks/timings/" << model.name
       << ".txt.\n{.name = " << std::quoted(model.name)
       << ",\n .vendor = " << std::quoted(model.vendor)
       << ",\n .architecture = " << std::quoted(model.architecture)
       << ",\n .lanes = " << model.lanes << ",\n .is_default = " << std::boolalpha
       << model.is_default << ",\n .caches = {" << model.caches.l1 << ", " << model.caches.l2
       << ", " << model.caches.l3 << "},\n .blocks = {.resident = " << model.blocks.resident
       << ", .large = " << model.blocks.large << ", .deep = " << model.blocks.deep
       << "},\n .prefetch = {.dot = " << model.prefetch.dot << ", .gemv = " << model.prefetch.gemv
       << ", .quantized = " << model.prefetch.quantized
       << ", .conversion = " << model.prefetch.conversion
       << ", .streamed_conversion = " << model.prefetch.streamed_conversion
       << ", .into_l1 = " << model.prefetch.into_l1
       << "},\n .conversion_streams = " << model.conversion_streams
       << ",\n .cycles_per_second = " << rounded(model.cycles_per_second) << ",\n .cost = {\n";
  for (const Coefficient& c : kCoefficients)
    file << "     ." << c.name << " = " << model.cost.*c.value << ",  // " << c.unit << '\n';
  file << " }},\n";
}

}  // namespace cliffless::fit
