#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "core/text.hpp"
#include "expand.hpp"
#include "output.hpp"

namespace cliffless::cli {
namespace {

constexpr const char* kProblemHelp = R"(A problem is one word:
  matmul:TYPE:MxNxK[:OPTION]...    TYPE is f32, f64, f16 or bf16; one size means a square
  linear:TYPE:MxNxK[:OPTION]...    TYPE is the weights', also q4_0, q4_k ...; x and y are f32
  convert:FROM:TO:SHAPE[:OPTION]...  types also f8_e4m3fn and f8_e5m2; SHAPE is like 140x3851
  softmax:TYPE:SHAPE[:OPTION]...   and log_softmax
Options of products (for linear, the operands are x, w and y in place of a, b and c):
  nt, tn, tt, nnt ...   which of a, b and c are stored transposed
  a=TYPE                one operand's type
  lda=N, sa=RxC         its leading dimension, or all its strides
  batch=N, batch=NxM    a batch
  relaxed               the accuracy
  unpacked              linear on weights as they lie
Options of convert and softmax, from x to y:
  axis=N, y=TYPE        a softmax's axis (default: the last), and its output's type
  t                     x is stored with its last two axes exchanged
  order=0x2x3x1         the order of y's axes in memory
  sx=AxB, sy=AxB        all of an operand's strides
  inplace, saturate, relaxed
Any part may be a list (f32,bf16), a doubling range (1..512) or a stepped one (8..64+8):
  matmul:bf16,f16,f32:1..32768x4096x4096)";

int run(int argc, char** argv) {
  CLI::App app("Mixed-precision kernels with no performance cliffs.", "cliffless");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(0, 1);
  Flags flags;
  std::string threads;
  std::string device = "cpu";
  const auto command = [&](const char* name, const char* description) {
    CLI::App* sub = app.add_subcommand(name, description);
    sub->add_flag("--json", flags.json, "Print JSON");
    sub->add_option("-t,--threads", threads, "Thread counts: 4, 1,2 or 1..16 (default: all cores)");
    sub->add_option("--device", device, "Where to run: cpu");
    return sub;
  };

  CLI::App* bench_command =
      command("bench", "Time problems or a model's weights, and check the answers");
  bench_command->add_option("subjects", flags.subjects,
                            "Problems, model files or folders, or llama-7b, llama-13b, llama-33b");
  bench_command->add_flag("--cold", flags.bench.cold,
                          "Take the operands from memory, not from cache");
  bench_command->add_option("--time", flags.bench.budget, "Seconds of samples for each problem")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  bench_command->add_flag("--relaxed", flags.relaxed, "Use relaxed accuracy throughout");
  bench_command->add_option("--batch", flags.batches, "For a model: rows of activations")
      ->capture_default_str();
  bench_command->add_option("--type", flags.types, "For a built-in model: the weights' types")
      ->capture_default_str();
  bench_command->add_option("--quantize", flags.quantize,
                            "For a model: quantize it first, to q4_k, q8_0 ...");
  bench_command->add_flag("--unpacked", flags.unpacked, "For a model: use the weights as they lie");

  CLI::App* explain_command =
      command("explain", "Show a problem's plan, and why the other kernels lost");
  explain_command->add_option("problems", flags.subjects, "Problems")->required();
  for (CLI::App* sub : {bench_command, explain_command}) {
    sub->add_option("--plan", flags.bench.plan,
                    "Force a kernel and any of its parameters: tiled,tn=128");
    sub->footer(kProblemHelp);
  }
  command("info", "Show the CPU, its measured limits and the kernels");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return 2;
  }
  if (device != "cpu")
    refuse("--device is '", device, "', and this build has kernels only for cpu");
  flags.threads = threads.empty() ? std::vector{default_threads()}
                                  : expand_counts("--threads", threads, kMaxThreads);
  if (bench_command->parsed()) return bench(flags);
  return explain_command->parsed() ? explain(flags) : info(flags);
}

int fail(std::string_view message) {
  show_progress("");
  fmt::print(stderr, "cliffless: {}\n", printable(message));
  return 2;
}

}  // namespace
}  // namespace cliffless::cli

int main(int argc, char** argv) {
  try {
    const int status = cliffless::cli::run(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return cliffless::cli::fail("cannot write the output");
    return status;
  } catch (const std::bad_alloc&) {
    return cliffless::cli::fail("out of memory");
  } catch (const std::exception& error) {
    return cliffless::cli::fail(error.what());
  }
}
