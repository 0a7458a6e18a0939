#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "commands.hpp"
#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "expand.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"
#include "report.hpp"

namespace cliffless::cli {
namespace {

/// A short look at every operation.
std::vector<std::string> default_subjects() {
  return {"matmul:f32:4,64,257,1024",
          "matmul:f64,bf16,f16:1024",
          "matmul:f32:32:batch=256",
          "matmul:f32,bf16:1,8x4096x4096:nn,nt",
          "linear:f32,bf16:1,8,128x4096x4096",
          "linear:q4_k:1,8,128x4096x4096:strict,relaxed",
          "convert:f32:bf16,f8_e4m3fn:140x3851",
          "convert:f32:bf16:2048x2048:t",
          "softmax:f32,bf16:4x16x100x100:axis=3,1"};
}

bool names_a_model(const std::string& subject) {
  std::error_code ignored;
  return subject.find(':') == std::string::npos || std::filesystem::exists(subject, ignored);
}

DType weight_type(std::string_view option, const std::string& name) {
  const std::optional<DType> dtype = parse_dtype(name);
  const bool real = option == "--type";
  if (!dtype || !(is_quantized(*dtype) || (real && is_real(*dtype)))) {
    refuse(option, " is '", name, "'; use one of ", real ? "f32, f16, bf16, " : "",
           quantized_names());
  }
  return *dtype;
}

void check_fits_memory(const Problem& problem) {
  const Index memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (const Index needed = footprint(problem); needed > memory) {
    refuse(to_string(problem), " needs ", needed >> 20, " MB, and this machine has ", memory >> 20);
  }
}

void run_model(const std::string& name, const ModelWeights& weights, const Flags& flags,
               Limits& limits, Report& report) {
  const std::vector<int> batches = expand_counts("--batch", flags.batches, 1 << 16);
  report.begin_model(name, weights);
  if (weights.matrices.empty()) refuse(name, " has no weight matrix to run");
  for (const int batch : batches) {
    for (const int threads : flags.threads) {
      const ModelRun run{batch, threads, flags.relaxed ? Accuracy::relaxed : Accuracy::strict,
                         !flags.unpacked};
      const auto progress = [&](std::size_t done) {
        show_progress(fmt::format("[{}/{}] batch {}", done + 1, weights.matrices.size(), batch));
      };
      report.add_model_run(name, run, bench_model(weights, run, flags.bench, limits, progress));
    }
  }
}

void run_model(const std::string& name, const Flags& flags, Limits& limits, Report& report) {
  if (!is_built_in_model(name)) {
    if (!std::filesystem::exists(name)) {
      refuse("'", name,
             "' is not a file or folder, a built-in model (llama-7b, llama-13b, llama-33b), ",
             "or a problem such as matmul:f32:512x512x512");
    }
    ModelWeights weights = weights_of(load(name));
    if (!flags.quantize.empty())
      quantize_weights(weights, weight_type("--quantize", flags.quantize));
    return run_model(name, weights, flags, limits, report);
  }
  for (const std::string& type :
       expand_list(flags.quantize.empty() ? flags.types : flags.quantize)) {
    run_model(name, built_in_weights(name, weight_type("--type", type)), flags, limits, report);
  }
}

}  // namespace

int bench(const Flags& flags) {
  // Everything is read and planned first, so that a mistake does not end a long run.
  std::vector<Problem> problems;
  std::vector<std::string> models;
  std::size_t width = 7;
  for (const std::string& subject : flags.subjects.empty() ? default_subjects() : flags.subjects) {
    if (names_a_model(subject)) {
      models.push_back(subject);
      continue;
    }
    for (const std::string& word : expand_word(subject)) {
      Problem& problem = problems.emplace_back(parse_problem(word));
      if (flags.relaxed) problem.accuracy = Accuracy::relaxed;
      check_fits_memory(problem);
      for (const int threads : flags.threads) choose_plan(problem, threads, flags.bench.plan);
      width = std::max(width, to_string(problem).size());
    }
  }

  Limits limits;
  Report report(flags.json, flags.bench.cold, width);
  for (std::size_t i = 0; i < problems.size(); ++i) {
    show_progress(fmt::format("[{}/{}] {}", i + 1, problems.size(), to_string(problems[i])));
    for (const Measurement& result : bench_problem(problems[i], flags.threads, flags.bench, limits))
      report.add(result);
  }
  for (const std::string& model : models) run_model(model, flags, limits, report);
  return report.finish() ? 0 : 1;
}

}  // namespace cliffless::cli
