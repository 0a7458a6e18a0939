#include "survey/plan_timings.hpp"

#include <cmath>
#include <iomanip>
#include <set>
#include <utility>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/targets.hpp"
#include "plan/planner.hpp"

namespace cliffless {
namespace {

constexpr std::string_view kFirstLine = "cliffless plan timings, version 1";

bool was_in_use(const TimedCpu& timed, const cpu::InstructionSet& set) {
  return std::ranges::count(timed.sets, name_of(set.isa)) > 0;
}

cpu::CpuModel model_of(const TimedCpu& timed) {
  const auto sets = cpu::instruction_sets();
  const auto in_use = [&](const cpu::InstructionSet& set) { return was_in_use(timed, set); };
  if (timed.sets.empty() || std::ranges::count_if(sets, in_use) != std::ssize(timed.sets))
    refuse<std::domain_error>("this build lacks kernels that were timed");
  return cpu::model_for(timed.vendor, timed.architecture,
                        std::ranges::find_if(sets, in_use)->target->lanes(), timed.caches);
}

TimedCpu read_cpu(std::istream& file) {
  std::string line;
  if (!std::getline(file, line) || line != kFirstLine)
    refuse("the first line is not '", kFirstLine, "'");
  TimedCpu timed;
  std::string label;
  file >> label >> std::quoted(timed.vendor) >> std::quoted(timed.architecture);
  file >> label >> line;
  for (const std::string_view set : split(line, ',')) timed.sets.emplace_back(set);
  file >> label >> timed.caches.l1 >> timed.caches.l2 >> timed.caches.l3;
  file >> label >> timed.threads >> label >> timed.cycles_per_second;
  if (!file) refuse("the description of the CPU is not whole");
  return timed;
}

/// From "THREADS:VALUE,VALUE...=PERCENT".
TimedPlan parse_timed_plan(const Kernel& kernel, std::string_view word, double fastest) {
  const auto number = [&](std::string_view text) {
    const std::optional<Index> value = parse_number(text);
    if (!value) refuse("'", word, "' is not a timed plan");
    return *value;
  };
  const std::size_t colon = word.find(':');
  const std::size_t equals = word.find('=');
  TimedPlan timed{{&kernel, static_cast<int>(number(word.substr(0, colon)))},
                  fastest * static_cast<double>(number(word.substr(equals + 1))) / 100};
  std::size_t i = 0;
  for (const std::string_view value : split(word.substr(colon + 1, equals - colon - 1), ','))
    timed.plan.values.at(i++) = number(value);
  return timed;
}

const TimedPlan* fastest_of(const PlanTimings& timings, const TimedProblem& timed, int threads,
                            bool any_order) {
  const TimedPlan* best = nullptr;
  for (const TimedPlan& each : timed.plans) {
    if (each.plan.threads <= threads &&
        (any_order || timings.keeps_bits(timed.problem, each.plan)) &&
        (best == nullptr || each.cycles < best->cycles))
      best = &each;
  }
  return best;
}

/// choose(timed, threads) gives the plan to judge, or null.
template <class Choose>
Losses losses_of(const PlanTimings& timings, bool any_order, Choose choose) {
  Losses losses;
  for (const TimedProblem& timed : timings.problems) {
    for (const int threads : std::set{1, timings.cpu.threads}) {
      const TimedPlan* chosen = choose(timed, threads);
      const TimedPlan* fastest = fastest_of(timings, timed, threads, any_order);
      if (chosen == nullptr || fastest == nullptr) {
        losses.untimed.push_back(&timed);
        continue;
      }
      losses.each.push_back(
          {&timed, threads, chosen->cycles / fastest->cycles - 1, chosen->plan, fastest->plan});
    }
  }
  std::ranges::stable_sort(losses.each, std::greater{}, &Loss::share);
  return losses;
}

}  // namespace

PlanTimings::PlanTimings(TimedCpu timed)
    : cpu(std::move(timed)),
      model(model_of(cpu)),
      table(make_cpu_table(model, [&](const cpu::InstructionSet& set) {
        return was_in_use(cpu, set) ? nullptr : "it was not in use";
      })) {}

PlanTimings::PlanTimings(std::istream& file) : PlanTimings(read_cpu(file)) {
  double fastest = 0;
  const Kernel* kernel = nullptr;
  for (std::string word; file >> word;) {
    if (word == "problem") {
      if (!(file >> word >> fastest)) refuse("problem ", word, " has no time");
      problems.push_back({parse_problem(word), {}});
    } else if (word.find('=') == std::string::npos) {
      const auto found = std::ranges::find(
          table, word, [](const Record& record) { return record.kernel->name(); });
      if (found == table.end()) refuse("'", word, "' names no kernel");
      kernel = found->kernel.get();
    } else {
      if (problems.empty() || kernel == nullptr) refuse("'", word, "' has no problem or no kernel");
      const TimedPlan timed = parse_timed_plan(*kernel, word, fastest);
      const Problem& problem = problems.back().problem;
      if (kernel->unsupported(problem) == nullptr &&
          kernel->refusal(problem, timed.plan) == nullptr)
        problems.back().plans.push_back(timed);
    }
  }
}

void PlanTimings::write(std::ostream& file) const {
  file << kFirstLine << "\ncpu " << std::quoted(cpu.vendor) << ' ' << std::quoted(cpu.architecture)
       << "\nsets";
  for (const std::string& set : cpu.sets) file << (&set == cpu.sets.data() ? ' ' : ',') << set;
  file << "\ncaches " << cpu.caches.l1 << ' ' << cpu.caches.l2 << ' ' << cpu.caches.l3
       << "\nthreads " << cpu.threads << "\ncycles_per_second " << cpu.cycles_per_second;
  for (const TimedProblem& timed : problems) {
    const double fastest = fastest_of(*this, timed, cpu.threads, true)->cycles;
    file << "\nproblem " << to_string(timed.problem) << ' ' << std::llround(fastest);
    const Kernel* last = nullptr;
    for (const auto& [plan, cycles] : timed.plans) {
      if (std::exchange(last, plan.kernel) != plan.kernel) file << "\n " << plan.kernel->name();
      file << ' ' << plan.threads;
      for (std::size_t i = 0; i < plan.kernel->parameters().size(); ++i)
        file << (i == 0 ? ':' : ',') << plan.values[i];
      file << '=' << std::llround(100 * cycles / fastest);
    }
  }
  file << '\n';
}

std::vector<Plan> candidates_in(std::span<const Record> table, const Problem& problem,
                                int threads) {
  std::vector<Plan> plans;
  for (const Record& record : table) {
    const Kernel& kernel = *record.kernel;
    if (!record.preferred || !kernel.serves(problem) || kernel.unsupported(problem) != nullptr)
      continue;
    for (int count = threads;; count = (count + 1) / 2) {
      kernel.candidates(problem, count, [&](const Plan& plan) {
        if (kernel.refusal(problem, plan) == nullptr && std::ranges::count(plans, plan) == 0)
          plans.push_back(plan);
      });
      if (count == 1) break;
    }
  }
  return plans;
}

bool PlanTimings::keeps_bits(const Problem& problem, const Plan& plan) const {
  return problem.accuracy() == Accuracy::relaxed ||
         order_of(problem, plan) == strict_order(problem, table);
}

double Losses::mean() const {
  double sum = 0;
  for (const Loss& loss : each) sum += loss.share;
  return sum / static_cast<double>(each.size());
}

Losses losses_by_model(const PlanTimings& timings) {
  return losses_of(timings, false, [&](const TimedProblem& timed, int threads) {
    const Plan plan = modelled_plan(timed.problem, threads, timings.table);
    const auto found = std::ranges::find(timed.plans, plan, &TimedPlan::plan);
    return found == timed.plans.end() ? nullptr : &*found;
  });
}

Losses losses_by_rule(const PlanTimings& timings) {
  return losses_of(timings, true, [&](const TimedProblem& timed, int threads) {
    return fastest_of(timings, timed, threads, false);
  });
}

}  // namespace cliffless
