#include <fmt/core.h>

#include <algorithm>

#include "commands.hpp"
#include "core/problem_text.hpp"
#include "expand.hpp"
#include "output.hpp"
#include "plan/planner.hpp"

namespace cliffless::cli {
namespace {

Json explanation(const Problem& problem, int threads, const std::string& forced) {
  Choice choice = choose(problem, threads, forced);
  if (std::string caveat = choice.plan.kernel->caveat(problem, choice.plan); !caveat.empty())
    choice.notes.push_back(std::move(caveat));
  Json result{{"version", kJsonVersion}, {"problem", to_string(problem)},
              {"threads", threads},      {"plan", to_string(choice.plan)},
              {"source", choice.source}, {"notes", choice.notes}};
  for (const Verdict& verdict : explain_choice(problem, threads, forced)) {
    result["kernels"].push_back({{"name", verdict.kernel},
                                 {"plan", verdict.plan},
                                 {"cycles", verdict.cost},
                                 {"verdict", verdict.reason.empty() ? "chosen" : verdict.reason}});
  }
  return result;
}

void print_explanation(const Json& result) {
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  fmt::print("problem  {}\nplan     {}\nfrom     {}\n", text(result["problem"]),
             text(result["plan"]), printable(text(result["source"])));
  for (const Json& note : result["notes"]) fmt::print("         {}\n", printable(text(note)));
  fmt::print("\n");
  fmt::print("{:19} {:>9}  {}\n", "kernel", "cycles", "verdict");
  for (const Json& kernel : result["kernels"]) {
    const std::string plan = text(kernel["plan"]);
    fmt::print("{:19} {:>9}  {}{}\n", text(kernel["name"]),
               plan.empty() ? "-" : fmt::format("{:.3g}", kernel["cycles"].get<double>()),
               text(kernel["verdict"]),
               plan.empty() ? "" : " (" + plan.substr(plan.find(',') + 1) + ")");
  }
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
    print_explanation(result);
  }
  return 0;
}

}  // namespace cliffless::cli
