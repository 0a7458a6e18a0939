// Adds a CPU to the cost model, or fits its model again. Run it from the root of the repository, on
// an idle machine. docs/cost-model.md has the method.
//
//   cliffless_fit NAME [STEP]...
//
// The steps are `time`, `add`, `fit`, `again` and `judge`. `seed=N` before them draws other
// problems.
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "fit.hpp"
#include "problems.hpp"
#include "time_plans.hpp"

namespace cliffless::fit {
namespace {

template <class File>
File open(const std::string& path) {
  File file(path);
  if (!file) refuse("cannot open ", path, "; run this from the root of the repository");
  return file;
}

void save(const PlanTimings& timings, const std::string& path) {
  {
    auto file = open<std::ofstream>(path + ".part");
    timings.write(file);
  }
  std::filesystem::rename(path + ".part", path);
}

void check_cpu(const PlanTimings& timings, const std::string& path) {
  const TimedCpu now = this_cpu();
  if (now.architecture != timings.cpu.architecture || now.vendor != timings.cpu.vendor ||
      now.sets != timings.cpu.sets || now.threads != timings.cpu.threads)
    refuse(path, " is of another CPU, or of other instruction sets or threads");
}

/// Times the problems of a seed that the timings lack.
void add_problems(PlanTimings& timings, const std::string& path, unsigned seed) {
  open<std::ofstream>(path + ".part");
  std::vector<Problem> problems = draw_problems(seed);
  for (const TimedProblem& timed : timings.problems) std::erase(problems, timed.problem);
  std::size_t done = 0;
  for (const Problem& problem : problems) {
    timings.problems.push_back(time_plans(timings, problem, 1));
    std::fprintf(stderr, "\rTimed %zu of %zu problems", ++done, problems.size());
  }
  std::fputs("\n", stderr);
  save(timings, path);
}

/// Among hundreds of choices, the worst losses are often noise. The longer measurement replaces
/// the first, whatever it says. With a `part`, it takes the problems whose words have that instead.
void time_again(PlanTimings& timings, const std::string& path, std::string_view part) {
  check_cpu(timings, path);
  std::set<const TimedProblem*> doubtful;
  if (part.empty()) {
    const Losses losses = losses_by_model(timings);
    doubtful.insert(losses.untimed.begin(), losses.untimed.end());
    for (const Loss& loss : losses.each) {
      if (loss.share > 0.12) doubtful.insert(loss.timed);
    }
  } else {
    for (const TimedProblem& timed : timings.problems) {
      if (to_string(timed.problem).find(part) != std::string::npos) doubtful.insert(&timed);
    }
  }
  std::fprintf(stderr, "Timing %zu problems again\n", doubtful.size());
  for (TimedProblem& timed : timings.problems) {
    if (doubtful.contains(&timed)) timed = time_plans(timings, timed.problem, part.empty() ? 3 : 1);
  }
  save(timings, path);
}

void report(const char* title, const Losses& losses) {
  std::printf("%s: %.1f%% in the mean of %zu choices; %zu were not timed. The worst:\n", title,
              100 * losses.mean(), losses.each.size(), losses.untimed.size());
  for (const Loss& loss : std::span(losses.each).first(lesser(std::ssize(losses.each), 20))) {
    std::printf("%4.0f%% %s\n        %s\n        %s is fastest\n", 100 * loss.share,
                to_string(loss.timed->problem).c_str(), to_string(loss.chosen).c_str(),
                to_string(loss.fastest).c_str());
  }
}

void run(const std::string& name, const std::vector<std::string>& steps) {
  const std::string path = concat("benchmarks/timings/", name, ".txt");
  unsigned seed = 1;
  std::optional<PlanTimings> timings;
  for (const std::string& step : steps) {
    if (const auto number =
            step.starts_with("seed=") ? parse_number<unsigned>(step.substr(5)) : std::nullopt) {
      seed = *number;
      continue;
    }
    if (step == "time") {
      PlanTimings fresh(this_cpu());
      add_problems(fresh, path, seed);
      timings.reset();
      continue;
    }
    if (step != "add" && step != "fit" && step != "judge" && step != "again" &&
        !step.starts_with("again=") && !step.starts_with("fit="))
      refuse("'", step,
             "' is no step; use time, add, fit, fit=NAME, again, again=TEXT, judge or seed=N");
    if (!timings) {
      auto file = open<std::ifstream>(path);
      timings.emplace(file);
    }
    if (step == "add") {
      check_cpu(*timings, path);
      add_problems(*timings, path, seed);
      continue;
    }
    if (step.starts_with("again")) {
      time_again(*timings, path, std::string_view(step).substr(lesser(std::ssize(step), 6)));
      continue;
    }
    if (step == "judge") {
      report("The model loses", losses_by_model(*timings));
      report("The strict order loses", losses_by_rule(*timings));
      continue;
    }
    cpu::CpuModel& model = timings->model;
    // A vendor's first model of a width serves its other CPUs too.
    model.is_default = model.name == name ? model.is_default : model.vendor != timings->cpu.vendor;
    model.name = name;
    model.vendor = timings->cpu.vendor;
    model.architecture = timings->cpu.architecture;
    model.cycles_per_second = timings->cpu.cycles_per_second;
    fit_model(*timings, std::string_view(step).substr(lesser(std::ssize(step), 4)));
    auto file = open<std::ofstream>(concat("src/cpu/models/", name, ".inc"));
    write_model(model, file);
  }
}

}  // namespace
}  // namespace cliffless::fit

int main(int argc, char** argv) try {
  if (argc < 2)
    cliffless::refuse("usage: cliffless_fit NAME [seed=N] [time] [add] [fit] [again] [judge]");
  cliffless::fit::run(argv[1],
                      argc > 2 ? std::vector<std::string>(argv + 2, argv + argc)
                               : std::vector<std::string>{"time", "fit", "again", "fit", "judge"});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
