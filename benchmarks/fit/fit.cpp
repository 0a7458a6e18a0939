// The fit is a search along a few coefficients at a time, since choices are not smooth in them. It
// minimizes what choices lose. Two lesser terms keep the coefficients meaningful: the error of the
// estimates, and the distance from a model whose numbers are known to be sensible.
#include "fit.hpp"

#include <array>
#include <bitset>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <random>
#include <utility>

#include "core/problem_text.hpp"
#include "core/text.hpp"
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
/// Of the annealing: its trials at each blur, and its temperature for a blur of 1.
constexpr int kTrials = 4000;
constexpr double kTemperature = 0.02;

/// A set of kCoefficients.
using Moved = std::bitset<kCoefficients.size()>;

/// A problem's plans, of those that the planner may choose.
struct Choice {
  const Problem* problem;
  std::vector<TimedPlan> plans;
  /// The first ones. The others were not worth timing, and count as twice as slow as any of those.
  std::size_t timed;
  /// Under the coefficients that were last accepted, and under those on trial.
  struct Estimate {
    std::vector<double> costs;
    double badness;
  } kept{}, tried{};
  /// For each plan, the coefficients that its cost depends on.
  std::vector<Moved> depends{};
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
double badness(const Choice& choice, const std::vector<double>& costs, int most_threads,
               double blur) {
  double error = 0;
  for (std::size_t i = 0; i < choice.timed; ++i)
    error += std::pow(std::log(costs[i] / choice.plans[i].cycles), 2);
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

/// What the fit minimizes. A trial estimates again only the plans that its coefficients touch.
class Objective {
 public:
  Objective(PlanTimings& timings, std::string_view part)
      : cost_(timings.model.cost),
        accepted_(cost_),
        sensible_(cpu::model_for({}, {}, timings.model.lanes, {}).cost),
        threads_(timings.cpu.threads) {
    for (const TimedProblem& timed : timings.problems) {
      if (to_string(timed.problem).find(part) == std::string::npos) continue;
      if (Choice choice = choice_for(timings, timed); choice.timed > 0)
        choices_.push_back(std::move(choice));
    }
  }

  /// Estimates everything. Returns the coefficients that the timings say something of.
  Moved start(double blur) {
    blur_ = blur;
    Moved all;
    for (Choice& choice : choices_) {
      choice.depends.resize(choice.plans.size());
      choice.kept.costs.resize(choice.plans.size());
      for (std::size_t i = 0; i < choice.plans.size(); ++i) {
        choice.kept.costs[i] = cost_of(choice, i);
        for (std::size_t c = 0; c < kCoefficients.size(); ++c) {
          for (const double factor : {4.0, 0.25}) {
            if (choice.depends[i][c]) break;
            cost_.*kCoefficients[c].value *= factor;
            choice.depends[i][c] = cost_of(choice, i) != choice.kept.costs[i];
            cost_.*kCoefficients[c].value /= factor;
          }
        }
        all |= choice.depends[i];
      }
      choice.kept.badness = badness(choice, choice.kept.costs, threads_, blur_);
    }
    value_ = total(&Choice::kept);
    return all;
  }

  void scale(std::size_t coefficient, double factor) {
    double& value = cost_.*kCoefficients[coefficient].value;
    value = rounded(value * factor);
    moved_[coefficient] = true;
  }

  /// Keeps what `scale` has changed if that gains, or loses less than `allowance`.
  bool settle(double allowance = -1e-6) {
    parallel_for({}, std::ssize(choices_), threads_, [&](Index at) {
      Choice& choice = choices_[at];
      choice.tried = choice.kept;
      for (std::size_t i = 0; i < choice.plans.size(); ++i) {
        if ((choice.depends[i] & moved_).any()) choice.tried.costs[i] = cost_of(choice, i);
      }
      if (choice.tried.costs != choice.kept.costs)
        choice.tried.badness = badness(choice, choice.tried.costs, threads_, blur_);
    });
    moved_.reset();
    const double now = total(&Choice::tried);
    if (now >= value_ + allowance) {
      cost_ = accepted_;
      return false;
    }
    for (Choice& choice : choices_) std::swap(choice.kept, choice.tried);
    accepted_ = cost_;
    value_ = now;
    return true;
  }

 private:
  static double cost_of(const Choice& choice, std::size_t i) {
    const Plan& plan = choice.plans[i].plan;
    return plan.kernel->cost(*choice.problem, plan);
  }

  double total(Choice::Estimate Choice::*estimate) const {
    double sum = 0;
    for (const Choice& choice : choices_)
      sum += (choice.*estimate).badness / static_cast<double>(choices_.size());
    for (const Coefficient& c : kCoefficients)
      sum += kDistanceWeight * std::pow(std::log(cost_.*c.value / sensible_.*c.value), 2);
    return sum;
  }

  cpu::Coefficients& cost_;
  cpu::Coefficients accepted_;
  const cpu::Coefficients sensible_;
  int threads_;
  std::vector<Choice> choices_;
  double blur_ = 0;
  double value_ = 0;
  Moved moved_;
};

}  // namespace

void fit_model(PlanTimings& timings, std::string_view part) {
  const std::size_t at = part.find('@');
  const std::vector<std::string_view> starts = split(part.substr(0, at), ',');
  const auto is_asked = [&](std::string_view name) {
    return std::ranges::any_of(starts,
                               [&](std::string_view start) { return name.starts_with(start); });
  };
  Objective objective(timings, part.substr(at + 1));
  std::mt19937 random(timings.problems.size());
  const auto share = [&] { return (static_cast<double>(random()) + 0.5) / 0x1p32; };
  for (const double blur : {0.05, 0.03, 0.03, 0.015, 0.015, 0.008, 0.008, 0.004, 0.004, 0.002}) {
    const Moved telling = objective.start(blur);
    std::vector<std::size_t> fitted;
    for (std::size_t c = 0; c < kCoefficients.size(); ++c) {
      if (telling[c] && is_asked(kCoefficients[c].name)) fitted.push_back(c);
    }
    if (fitted.empty()) refuse("no coefficient and no timed problem have '", part, "' in common");
    // Some gains need several coefficients to move together, or lie beyond a small loss.
    for (int trial = 0; trial < kTrials; ++trial) {
      const double reach = std::exp2(1 - 4 * share());
      for (int moved = 0; moved <= trial % 3; ++moved)
        objective.scale(fitted[random() % fitted.size()], std::exp2(reach * (share() - 0.5)));
      objective.settle(-kTemperature * blur * std::log(share()));
    }
    for (const std::size_t c : fitted) {
      for (const double factor : {2.0, 1 / 2.0, 1.3, 1 / 1.3, 1.08, 1 / 1.08, 1.02, 1 / 1.02}) {
        do objective.scale(c, factor);
        while (objective.settle());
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
