#include <fmt/core.h>

#include <cliffless/tune.hpp>

#include "commands.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "expand.hpp"
#include "output.hpp"
#include "platform/settings.hpp"
#include "subjects.hpp"
#include "tune/budget.hpp"

namespace cliffless::cli {
namespace {

std::vector<std::string> words_to_tune(const Flags& flags) {
  const Subjects subjects = read_subjects(flags.subjects, flags);
  std::vector<std::string> words;
  words.reserve(subjects.problems.size());
  for (const Problem& problem : subjects.problems) words.push_back(to_string(problem));
  for (const std::string& model : subjects.models) {
    for_each_variant(model, flags, [&](const ModelWeights& weights) {
      for (std::string& word :
           words_for(weights, expand_counts("--batch", flags.batches, 1 << 16),
                     flags.relaxed ? Accuracy::relaxed : Accuracy::strict, !flags.unpacked))
        words.push_back(std::move(word));
    });
  }
  return words;
}

/// Before the first count of threads is tuned, so that a later one is not refused after it.
void check_budget(const std::vector<std::string>& words, const std::vector<int>& counts,
                  const TuneOptions& options) {
  std::vector<Problem> problems;
  problems.reserve(words.size());
  for (const std::string& word : words) problems.push_back(parse_problem(word, options.device));
  least_seconds(problems, std::ranges::min(counts), options);
}

Json to_json(const Candidate& candidate) {
  if (!candidate.failure.empty()) return {{"plan", candidate.plan}, {"failure", candidate.failure}};
  return {{"plan", candidate.plan}, {"seconds", candidate.seconds}};
}

void print(const Tuning& tuning, Device device, bool list) {
  const auto line = [](const char* label, const Candidate& c) {
    fmt::print("  {:8}{:>9}  {}{}\n", label,
               c.failure.empty() ? format_seconds(c.seconds) : "failed", c.plan,
               c.failure.empty() ? "" : ": " + printable(c.failure));
  };
  const bool won = tuning.best.plan != tuning.usual.plan;
  fmt::print("{} on {}, {} of {} plans tried: {}\n", tuning.problem,
             place_of(device, tuning.threads), tuning.candidates.size(), tuning.space,
             tuning.best.plan.empty() ? "none works"
             : !won                   ? "none beats the default by more than the noise"
             : tuning.usual.failure.empty()
                 ? fmt::format("{:.2f}x as fast", tuning.usual.seconds / tuning.best.seconds)
                 : "the default fails");
  line("default", tuning.usual);
  if (won && !tuning.best.plan.empty()) line("kept", tuning.best);
  for (const Candidate& candidate : tuning.candidates) {
    if (list || !candidate.failure.empty()) line("", candidate);
  }
}

}  // namespace

int tune(const Flags& flags) {
  const bool moves = !flags.import_from.empty() || !flags.export_to.empty();
  Flags chosen = flags;
  if (flags.subjects.empty() && !moves) {
    chosen.subjects = {"matmul:f32,bf16:256,1024", "linear:bf16:1,8,512x4096x4096",
                       "linear:q4_k:1,8,512x4096x4096:relaxed"};
  }
  const std::vector<std::string> words = words_to_tune(chosen);
  if (!flags.export_to.empty()) check_can_write("--export", flags.export_to);
  TuneOptions options{flags.budget / static_cast<double>(flags.threads.size()), 0, flags.bench.cold,
                      flags.exhaustive};
  options.device = flags.bench.device;
  check_budget(words, flags.threads, options);
  if (!flags.import_from.empty())
    fmt::print(stderr, "imported {} records\n", import_tuning(flags.import_from));

  catch_interrupts();
  options.progress = [](const TuneProgress& at) {
    show_progress(fmt::format("[{:3.0f}%] {}: {} plans, {:.2f}x", 100 * at.spent, at.problem,
                              at.candidates, at.speedup));
    return !interrupted();
  };
  Json results = Json::array();
  bool works = true;
  for (const int threads : flags.threads) {
    if (words.empty() || interrupted()) break;
    options.threads = threads;
    for (const Tuning& tuning : cliffless::tune(words, options)) {
      show_progress("");
      works &= !tuning.best.plan.empty();
      if (!flags.json) print(tuning, options.device, flags.list);
      Json& result = results.emplace_back(Json{{"version", kJsonVersion},
                                               {"problem", tuning.problem},
                                               {"threads", threads},
                                               {"device", to_string(options.device)},
                                               {"default", to_json(tuning.usual)},
                                               {"best", to_json(tuning.best)},
                                               {"space", tuning.space}});
      for (const Candidate& candidate : tuning.candidates)
        result["candidates"].push_back(to_json(candidate));
    }
  }
  if (flags.json) print_json(results);
  if (!flags.json && !words.empty())
    fmt::print("records are in {}\n", printable(settings().cache_folder.string()));
  if (!flags.export_to.empty())
    fmt::print(stderr, "exported {} records\n", export_tuning(flags.export_to));
  return !works ? 1 : interrupted() ? kInterrupted : 0;
}

}  // namespace cliffless::cli
