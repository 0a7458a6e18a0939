#include <fmt/core.h>

#include "commands.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "expand.hpp"
#include "gpu/device.hpp"
#include "plan/planner.hpp"
#include "report.hpp"
#include "subjects.hpp"

namespace cliffless::cli {
namespace {

/// A short look at every operation.
std::vector<std::string> default_subjects(Device device) {
  const bool wide = device.kind == Device::Kind::cpu || gpu::info_of(device).has_f64;
  return {"matmul:f32:4,64,257,1024",
          wide ? "matmul:f64,bf16,f16:1024" : "matmul:bf16,f16:1024",
          wide ? "matmul:c64,c128:512" : "matmul:c64:512",
          "matmul:f32,c64:32:batch=256",
          "matmul:f32,bf16:1,8x4096x4096:nn,nt",
          "linear:f32,bf16:1,8,128x4096x4096",
          "linear:q4_k:1,8,128x4096x4096:strict,relaxed",
          "convert:f32:bf16,f8_e4m3fn:140x3851",
          "convert:f32:bf16:2048x2048:t",
          "softmax:f32,bf16:4x16x100x100:axis=3,1",
          "attention:f32,bf16:8x1,1024x1024x64:groups=2:causal"};
}

void run_model(const std::string& name, const ModelWeights& weights, const Flags& flags,
               Limits& limits, Report& report) {
  const std::vector<int> batches = expand_counts("--batch", flags.batches, 1 << 16);
  report.begin_model(name, weights, flags.list);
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

}  // namespace

int bench(const Flags& flags) {
  // Everything is read and planned first, so that a mistake does not end a long run.
  const auto [problems, models] = read_subjects(
      flags.subjects.empty() ? default_subjects(flags.bench.device) : flags.subjects, flags);
  const int widest_offset = std::ranges::max(flags.offsets);
  if (widest_offset > 0 && !models.empty()) refuse("--offset is for problems, not for a model");
  std::size_t width = 7;
  for (const Problem& problem : problems) {
    for (const int threads : flags.threads) choose_plan(problem, threads, flags.bench.plan);
    width = std::max(width, to_string(problem).size() + offset_flag(widest_offset).size());
  }

  Limits limits(flags.bench.device);
  Report report(flags.json, flags.bench.cold, width);
  for (std::size_t i = 0; i < problems.size(); ++i) {
    show_progress(fmt::format("[{}/{}] {}", i + 1, problems.size(), to_string(problems[i])));
    for (const int offset : flags.offsets) {
      for (const Measurement& result :
           bench_problem(problems[i], offset, flags.threads, flags.bench, limits))
        report.add(result);
    }
  }
  for (const std::string& model : models)
    for_each_variant(model, flags, [&](const ModelWeights& weights) {
      run_model(model, weights, flags, limits, report);
    });
  return report.finish() ? 0 : 1;
}

}  // namespace cliffless::cli
