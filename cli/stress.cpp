#include <fmt/core.h>

#include "commands.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "output.hpp"
#include "plan/planner.hpp"
#include "platform/cpu_info.hpp"
#include "survey/endurance.hpp"

namespace cliffless::cli {

int stress(const Flags& flags) {
  const Problem problem = parse_problem(
      flags.subjects.empty() ? "matmul:f32:2048" : flags.subjects[0], flags.bench.device);
  if (problem.flops() == 0) refuse("stress takes a product, such as matmul:f64:2048");
  check_can_run(problem);
  const int threads = flags.threads.back();
  const std::string plan = to_string(choose_plan(problem, threads, flags.bench.plan));
  // Before anything has warmed the processor.
  const double limit =
      Limits(problem.device()).seconds(problem, least_traffic(problem), threads, plan);
  const double most = problem.flops() / limit / 1e9;
  if (!flags.json) {
    fmt::print(
        "{} on {} of {}\nthe limit at the start is {:.1f} GFLOP/s\n{:>8} {:>8} {:>8} {:>6} "
        "{:>6}\n",
        to_string(problem), place_of(problem.device(), threads),
        printable(processor_name(problem.device())), most, "time", "results", "GFLOP/s", "limit",
        "wrong");
  }

  Workload workload(problem, false);
  // A device compiles its kernel in the first call.
  if (problem.on_device()) workload.run({problem.accuracy(), threads, flags.bench.plan});
  catch_interrupts();
  Json intervals = Json::array();
  Index calls = 0;
  Index wrong = 0;
  endure(
      workload,
      [&] {
        workload.run({problem.accuracy(), threads, flags.bench.plan});
      },
      std::clamp(flags.duration / 10, 1e-3, 10.0),
      [&](double elapsed) { return elapsed < flags.duration && !interrupted(); },
      [&](const Interval& interval) {
        const double gflops =
            problem.flops() * static_cast<double>(interval.calls) / interval.seconds / 1e9;
        calls += interval.calls;
        wrong += interval.wrong;
        intervals.push_back({{"elapsed", interval.end},
                             {"results", interval.calls},
                             {"gflops", gflops},
                             {"fraction_of_limit", gflops / most},
                             {"wrong", interval.wrong}});
        if (interval.wrong > 0)
          fmt::print(stderr, "cliffless: wrong answer with {}: {}\n", plan, interval.error);
        if (flags.json) return;
        fmt::print("{:6.1f} s {:8} {:8.1f} {:5.0f}% {:6}\n", interval.end, interval.calls, gflops,
                   100 * gflops / most, interval.wrong);
        std::fflush(stdout);
      },
      shortcuts_of(problem, threads, flags.bench.plan));
  if (flags.json) {
    print_json({{"version", kJsonVersion},
                {"problem", to_string(problem)},
                {"plan", plan},
                {"threads", threads},
                {"cpu", cpu_name()},
                {"device", to_string(problem.device())},
                {"device_name", processor_name(problem.device())},
                {"limit_gflops", most},
                {"results", calls},
                {"wrong", wrong},
                {"intervals", intervals}});
  } else {
    fmt::print("{} of {} results were wrong\n", wrong, calls);
  }
  return wrong > 0 ? 1 : interrupted() ? kInterrupted : 0;
}

}  // namespace cliffless::cli
