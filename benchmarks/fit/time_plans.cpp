#include "time_plans.hpp"

#include <limits>
#include <random>

#include "cpu/targets.hpp"
#include "measure/statistics.hpp"
#include "measure/timing.hpp"
#include "measure/workload.hpp"
#include "platform/cpu_info.hpp"
#include "platform/settings.hpp"

namespace cliffless::fit {
namespace {

struct Contender {
  Plan plan;
  /// At first the model's estimate.
  double seconds;
  /// One for each round, for as long as it has stayed in.
  std::vector<double> samples{};
};

/// Its time over that of the fastest with its order of summation and no more threads.
double lag(const Problem& problem, const Contender& own, const std::vector<Contender>& all) {
  double least = own.seconds;
  for (const Contender& other : all) {
    if (other.plan.threads <= own.plan.threads && may_replace(problem, other.plan, own.plan))
      least = std::min(least, other.seconds);
  }
  return own.seconds / least;
}

/// A sample is a plan's time, times how slow the machine was in that round. Medians of each in turn
/// tell the two apart.
void estimate(std::vector<Contender>& all, std::size_t rounds) {
  std::vector<double> slowness(rounds, 1);
  for (int pass = 0; pass < 3; ++pass) {
    for (Contender& each : all) {
      std::vector<double> times = each.samples;
      for (std::size_t round = 0; round < times.size(); ++round) times[round] /= slowness[round];
      each.seconds = median(times);
    }
    for (std::size_t round = 0; round < rounds; ++round) {
      std::vector<double> ratios;
      for (const Contender& each : all) {
        if (round < each.samples.size()) ratios.push_back(each.samples[round] / each.seconds);
      }
      slowness[round] = median(ratios);
    }
  }
}

}  // namespace

TimedCpu this_cpu() {
  const DeviceName name = cpu_identity();
  TimedCpu timed{name.vendor, name.architecture, {}, cpu::cpu_model().caches, settings().threads};
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    if (cpu::unavailable(set) == nullptr) timed.sets.emplace_back(name_of(set.isa));
  }
  constexpr Index kFmas = 2'400'000;
  const auto probe = cpu::best_target().f32.gemm.instruction.probe;
  timed.cycles_per_second = kFmas / 2.0 / time_calls(0.5, [&] { probe(kFmas, 0.5F); }).best;
  return timed;
}

TimedProblem time_plans(const PlanTimings& timings, const Problem& problem, int patience) {
  const double hertz = timings.cpu.cycles_per_second;
  std::vector<Contender> offered;
  for (const Plan& plan : candidates_in(timings.table, problem, timings.cpu.threads))
    offered.push_back({plan, plan.kernel->cost(problem, plan) / hertz});
  const double least = std::ranges::min(offered, {}, &Contender::seconds).seconds;
  // Long calls leave time only for the plans that the model rates well.
  const bool is_long = least > 5e-3;
  std::vector<Contender> all;
  for (const Contender& each : offered) {
    if (lag(problem, each, offered) < (is_long ? 1.5 : 2.5) &&
        (timings.keeps_bits(problem, each.plan) ||
         (each.seconds < (is_long ? 2.5 : 5) * least && lag(problem, each, offered) < 1.3)))
      all.push_back(each);
  }

  // As the model expects of packed weights.
  Workload workload(problem,
                    problem.views().packed && problem.traffic().read[1] > timings.cpu.caches.l2);
  std::mt19937 random(all.size());
  const std::size_t rounds = static_cast<std::size_t>(patience) * (is_long ? 5 : 11);
  for (std::size_t round = 0; round < rounds; ++round) {
    const std::size_t stage = round / patience;
    const double allowed = stage < 1 ? 1e9 : stage < 3 ? 1.7 : stage < 5 ? 1.35 : 1.25;
    std::vector<Contender*> running;
    for (Contender& each : all) {
      if (each.samples.size() == round && lag(problem, each, all) < allowed &&
          (stage < 3 || timings.keeps_bits(problem, each.plan) || lag(problem, each, all) < 1.05))
        running.push_back(&each);
    }
    if (running.empty()) break;
    std::ranges::shuffle(running, random);
    for (Contender* each : running)
      each->samples.push_back(sample([&] { workload.run_plan(each->plan); }));
    estimate(all, round + 1);
  }
  TimedProblem timed{problem, {}};
  for (const Contender& each : all) {
    if (lag(problem, each, all) < (timings.keeps_bits(problem, each.plan) ? 1.6 : 1.001))
      timed.plans.push_back({each.plan, each.seconds * hertz});
  }
  return timed;
}

}  // namespace cliffless::fit
