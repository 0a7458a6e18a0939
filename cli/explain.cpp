#include <fmt/core.h>

#include <algorithm>

#include "commands.hpp"
#include "core/problem_text.hpp"
#include "expand.hpp"
#include "output.hpp"
#include "plan/planner.hpp"
#include "plan/table.hpp"

namespace cliffless::cli {
namespace {

Json explanation(const Problem& problem, int threads, const std::string& forced) {
  Choice choice = choose(problem, threads, forced);
  if (std::string caveat = choice.plan.kernel->caveat(problem, choice.plan); !caveat.empty())
    choice.notes.push_back(std::move(caveat));
  Json result{{"version", kJsonVersion}, {"problem", to_string(problem)},
              {"threads", threads},      {"plan", to_string(choice.plan)},
              {"source", choice.source}, {"notes", choice.notes}};
  const std::vector<const Kernel*> preferred = preferred_kernels(problem.device());
  for (const Verdict& verdict : explain_choice(problem, threads, forced)) {
    const bool contends =
        verdict.reason.empty() ||
        (!verdict.plan.empty() && std::ranges::count(preferred, verdict.kernel, &Kernel::name) > 0);
    result["kernels"].push_back({{"name", verdict.kernel},
                                 {"plan", verdict.plan},
                                 {"cycles", verdict.cost},
                                 {"verdict", verdict.reason.empty() ? "chosen" : verdict.reason},
                                 {"contends", contends}});
  }
  return result;
}

void print_explanation(const Json& result, bool all) {
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  fmt::print("problem  {}\nplan     {}\nfrom     {}\n", text(result["problem"]),
             text(result["plan"]), printable(text(result["source"])));
  for (const Json& note : result["notes"]) fmt::print("         {}\n", printable(text(note)));
  fmt::print("\n");
  fmt::print("{:19} {:>9}  {}\n", "kernel", "cycles", "verdict");
  int others = 0;
  for (const Json& kernel : result["kernels"]) {
    if (!all && !kernel["contends"].get<bool>()) {
      ++others;
      continue;
    }
    const std::string plan = text(kernel["plan"]);
    fmt::print("{:19} {:>9}  {}{}\n", text(kernel["name"]),
               plan.empty() ? "-" : fmt::format("{:.3g}", kernel["cycles"].get<double>()),
               text(kernel["verdict"]),
               plan.empty() ? "" : " (" + plan.substr(plan.find(',') + 1) + ")");
  }
  if (others > 0) fmt::print("{} more could not be chosen here; --all says why.\n", others);
}

}  // namespace

int explain(const Flags& flags) {
  Json results = Json::array();
  for (const std::string& subject : flags.subjects) {
    for (const std::string& word : expand_word(subject)) {
      for (const int threads : flags.threads)
        results.push_back(
            explanation(parse_problem(word, flags.bench.device), threads, flags.bench.plan));
    }
  }
  if (flags.json) {
    print_json(results);
    return 0;
  }
  for (const Json& result : results) {
    if (&result != &results.front()) fmt::print("\n");
    print_explanation(result, flags.list);
  }
  return 0;
}

}  // namespace cliffless::cli
