#include <cliffless/tune.hpp>
#include <numeric>

#include "api/checks.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/dense/tiny.hpp"
#include "measure/model_weights.hpp"
#include "measure/timing.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"
#include "plan/records.hpp"
#include "plan/table.hpp"
#include "platform/own_folder.hpp"
#include "tune/budget.hpp"
#include "tune/search.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;

Space space_for(const Problem& problem, int threads) {
  return space_of(problem, threads, modelled_plan(problem, threads),
                  cpu::is_tiny(problem) ? Kernels{} : preferred_kernels(problem.device()));
}

/// Beside the file that holds this code, or where an installation puts it.
fs::path helper_program() {
  for (const char* folder : {".", CLIFFLESS_HELPER_FOLDERS}) {
    std::error_code absent;
    fs::path path = own_folder() / folder / "cliffless-trials";
    if (fs::exists(path, absent)) return path;
  }
  throw std::runtime_error(concat("tune: a device is tuned by the program cliffless-trials, which ",
                                  "was not installed with what is in ", own_folder().string()));
}

std::unique_ptr<Trials> trials_for(const Problem& problem, bool cold) {
  const Kernels kernels = preferred_kernels(problem.device());
  if (!problem.on_device())
    return isolated(kernels, [=] { return workload_trials(problem, cold); });
  return isolated(kernels, {helper_program(), std::string(version()), to_string(problem.device()),
                            to_string(problem), cold ? "cold" : "warm"});
}

/// For the first of the problems whose least times are given, with `left` seconds for them all.
SearchLimits limits_for(const Problem& problem, const Space& space, std::span<const double> least,
                        double left, bool exhaustive) {
  const auto count = static_cast<double>(least.size());
  const double later = std::reduce(least.begin() + 1, least.end());
  // Each problem gets its least time, and an equal share of the rest.
  const auto share_of = [&](double seconds) {
    return least[0] + (seconds - least[0] - later) / count;
  };
  // The first check also makes the operands, and the machine may be far slower than the model's.
  const double patience = 5 + 1e-7 * space.plans[0].kernel->cost(problem, space.plans[0]);
  // On a device, a check compiles its plan, and the first starts the driver too.
  const double compiling = problem.on_device() ? 10 : 0;
  SearchLimits limits{.budget = share_of(left),
                      .exhaustive = exhaustive,
                      .first_patience = patience + 3 * compiling,
                      .least_patience = 1 + compiling};
  if (exhaustive) return limits;
  limits.overrun = kOverrun / count;
  limits.first_deadline =
      (problem.on_device() ? std::max(left, 0.0) : left) + kOverrun + 6 * compiling;
  limits.deadline = share_of(left + kOverrun);
  return limits;
}

/// A tuning that ended before it had tried a second plan says nothing, and must not replace one
/// that did.
void keep(const Problem& problem, const Tuning& tuning, bool stopped) {
  const bool won = !tuning.best.plan.empty() && tuning.best.plan != tuning.usual.plan;
  if (!won && (stopped || tuning.best.plan.empty() || tuning.candidates.size() < 2)) return;
  const double speedup =
      tuning.usual.failure.empty() ? tuning.usual.seconds / tuning.best.seconds : 1;
  store_records(
      {{key_for(problem, tuning.threads), tuning.problem, won ? tuning.best.plan : "", speedup}});
}

}  // namespace

std::vector<Tuning> tune(const std::vector<std::string>& problems, const TuneOptions& options) {
  if (!(options.budget > 0))
    refuse("tune: the budget is ", options.budget, " seconds; give it some time");
  const double start = clock_seconds();
  const bool on_device = options.device.kind != Device::Kind::cpu;
  const int threads =
      std::min(allowed_threads("tune", {.threads = options.threads}), on_device ? 1 : kMaxThreads);
  std::vector<Problem> parsed;
  for (const std::string& word : problems)
    check_can_run(parsed.emplace_back(parse_problem(word, options.device)));
  const std::vector<double> least = least_seconds(parsed, threads, options);
  store_records({});

  std::vector<Tuning> tunings;
  bool stopped = false;
  for (std::size_t i = 0; i < parsed.size() && !stopped; ++i) {
    const Problem& problem = parsed[i];
    const std::string word = to_string(problem);
    const Space space = space_for(problem, threads);
    const bool cold =
        options.cold || problem.visit([](const auto& p) { return p.is_usually_cold(); });
    const SearchLimits limits =
        limits_for(problem, space, std::span(least).subspan(i),
                   options.budget - (clock_seconds() - start), options.exhaustive);
    try {
      Tuning& tuning = tunings.emplace_back(search(
          space, *trials_for(problem, cold), limits, [&](std::size_t candidates, double speedup) {
            const double spent = std::min((clock_seconds() - start) / options.budget, 1.0);
            stopped = options.progress && !options.progress({word, spent, candidates, speedup});
            return !stopped;
          }));
      tuning.problem = word;
      tuning.threads = threads;
    } catch (const NoTrials& error) {
      throw std::runtime_error(concat("tune: ", word, ": ", error.what()));
    } catch (const OutOfTime&) {
      refuse("tune: a budget of ", options.budget,
             " s is too small on this machine: it ran out before two plans of ", word,
             " had been compared", i > 0 ? "; the earlier problems' records are kept" : "");
    }
    keep(problem, tunings.back(), stopped);
    if (stopped && tunings.back().best.plan.empty()) tunings.pop_back();
  }
  return tunings;
}

std::vector<std::string> problems_of(const Model& model, const std::vector<int>& batches,
                                     Accuracy accuracy) {
  return words_for(weights_of(model), batches, accuracy, true);
}

std::size_t export_tuning(const std::filesystem::path& file) {
  const std::vector<TuningRecord>& records = stored_records();
  write_records(file, records);
  return records.size();
}

std::size_t import_tuning(const std::filesystem::path& file) {
  const std::vector<TuningRecord> records = read_records(file);
  store_records(records);
  return records.size();
}

}  // namespace cliffless
