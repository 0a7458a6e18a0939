#include "report.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/targets.hpp"
#include "measure/device_copy.hpp"

namespace cliffless::cli {
namespace {

/// With layer numbers as *, so that one line stands for all layers.
std::string pattern_of(std::string_view name) {
  std::string pattern;
  for (const std::string_view part : split(name, '.')) {
    pattern += concat(parse_number(part) ? "*" : part, '.');
  }
  pattern.pop_back();
  return pattern;
}

/// A GGUF file's names need not be UTF-8, which the output is.
std::string shown(const std::string& name) {
  const std::string valid = Json(name).dump(-1, ' ', false, Json::error_handler_t::replace);
  return printable(Json::parse(valid).get<std::string>());
}

/// One line for each reason, which names the first few patterns unless `all`.
void print_skipped(std::FILE* out, const ModelWeights& weights, bool all) {
  constexpr std::size_t kNamed = 3;
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [tensor, reason, is_missed] : weights.skipped)
    by_reason[(is_missed ? "missing from the total, " : "skipped, ") + reason].push_back(tensor);
  for (const auto& [reason, tensors] : by_reason) {
    std::set<std::string> names;
    for (const std::string& tensor : tensors)
      names.insert(all || tensors.size() == 1 ? tensor : pattern_of(tensor));
    std::string named;
    std::size_t count = 0;
    for (const std::string& name : names) {
      if (all || count < kNamed) named += (all ? "\n  " : count == 0 ? " " : ", ") + shown(name);
      ++count;
    }
    fmt::print(out, "{} ({} tensor{}):{}{}\n", printable(reason), tensors.size(),
               tensors.size() == 1 ? "" : "s", named,
               !all && count > kNamed ? " and others, which --list names" : "");
  }
}

}  // namespace

void Report::add(const Measurement& measurement) { add(measurement, ""); }

Json& Report::add(const Measurement& measurement, std::string_view label) {
  const auto& [problem, threads, plan, timing, limit, error, offset] = measurement;
  const double gflops = problem.flops() / timing.median / 1e9;
  const double gbps = static_cast<double>(least_traffic(problem)) / timing.median / 1e9;
  const double elements = static_cast<double>(problem.elements()) / timing.median;
  const std::string word = to_string(problem);
  const bool product = problem.flops() > 0;
  if (std::exchange(products_, product) != product && headed_ && !json_) {
    fmt::print("\n");
    headed_ = false;
  }
  show_progress("");
  if (!json_) {
    if (results_.empty() && !headed_) {
      fmt::print("{}, {}{}\n", printable(processor_name(problem.device())),
                 problem.on_device() ? to_string(problem.device())
                                     : name_of(cpu::best_instruction_set().isa),
                 cold_ ? ", cold caches" : "");
    }
    if (!headed_) {
      fmt::print("{:{}} {:>7} {:>9} {:>6} {:>8} {:>6} {:>5} {:8} {:>5}  {}\n", "problem", width_,
                 "threads", "time", "spread", product ? "GFLOP/s" : "Gelem/s", "GB/s", "limit",
                 "bound", "check", "kernel");
    }
    headed_ = true;
    fmt::print("{:{}} {:>7} {:>9} {:5.1f}% {:8.{}f} {:6.1f} {:4.0f}% {:8} {:>5}  {}\n",
               concat(label, word, offset_flag(offset)), width_,
               problem.on_device() ? "-" : concat(threads), format_seconds(timing.median),
               100 * timing.spread, product ? gflops : elements / 1e9, product ? 1 : 2, gbps,
               100 * limit.fraction, limit.name, error ? "WRONG" : "ok",
               plan.substr(0, plan.find(',')));
    std::fflush(stdout);
  }
  complex_ = complex_ || is_complex(problem.accumulator_type());
  if (error) {
    fmt::print(stderr, "cliffless: wrong answer for {} with {}: {}\n", word + offset_flag(offset),
               plan, shown(*error));
    correct_ = false;
  }
  return results_.emplace_back(Json{{"version", kJsonVersion},
                                    {"problem", word},
                                    {"plan", plan},
                                    {"threads", threads},
                                    {"cold", cold_},
                                    {"offset", offset},
                                    {"cpu", cpu_name()},
                                    {"device", to_string(problem.device())},
                                    {"device_name", processor_name(problem.device())},
                                    {"seconds", timing.median},
                                    {"spread", timing.spread},
                                    {"gflops", gflops},
                                    {"gbps", gbps},
                                    {"elements_per_second", elements},
                                    {"fraction_of_limit", limit.fraction},
                                    {"bound_by", limit.name},
                                    {"correct", !error},
                                    {"samples", timing.samples}});
}

void Report::begin_model(std::string_view name, const ModelWeights& weights, bool list_skipped) {
  int count = 0;
  for (const ModelWeights::Matrix& matrix : weights.matrices) count += matrix.repeats;
  std::FILE* out = json_ ? stderr : stdout;
  fmt::print(out, "{}{}: {} weight matrices\n", headed_ ? "\n" : "", printable(name), count);
  share_ = weights.share;
  if (!weights.tied_output.empty())
    fmt::print(out, "the output layer is tied to {}\n", shown(weights.tied_output));
  print_skipped(out, weights, list_skipped);
}

void Report::add_model_run(std::string_view name, const ModelRun& run,
                           const std::vector<MatrixGroup>& groups) {
  double seconds = 0;
  double limit = 0;
  for (const MatrixGroup& group : groups) {
    seconds += group.count * group.measurement.timing.median;
    limit += group.count * group.measurement.timing.median * group.measurement.limit.fraction;
    width_ = std::max(width_, to_string(group.measurement.problem).size() + 6);
  }
  const double ms_per_token = 1e3 * seconds / static_cast<double>(run.batch);
  show_progress("");
  if (!json_) fmt::print("\n");
  headed_ = false;
  for (const MatrixGroup& group : groups) {
    add(group.measurement, fmt::format("{:3} x ", group.count))
        .update({{"model", name},
                 {"batch", run.batch},
                 {"count", group.count},
                 {"tensors", group.names},
                 {"ms_per_token", ms_per_token},
                 {"share_of_model", share_}});
  }
  if (json_) return;
  // Rounded down, so that a part never reads as 100%.
  const std::string part = share_ < 1 ? fmt::format(" for only {:.1f}% of the model's weights",
                                                    std::floor(1000 * share_) / 10)
                                      : "";
  fmt::print("batch {}: matmul takes {:.4g} ms a token{}, at {:.0f}% of the limit\n", run.batch,
             ms_per_token, part, 100 * limit / seconds);
}

bool Report::finish() const {
  show_progress("");
  if (json_) print_json(results_);
  if (complex_ && !json_)
    fmt::print("\nGFLOP/s count 8MNK operations for a complex product, and 2MNK for a real one.\n");
  return correct_;
}

}  // namespace cliffless::cli
