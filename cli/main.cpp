#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "core/text.hpp"
#include "expand.hpp"
#include "gpu/device.hpp"
#include "launcher/launcher.hpp"
#include "output.hpp"
#include "suggestion.hpp"

namespace cliffless::cli {
namespace {

constexpr const char* kProblemHelp = R"(A problem is one word:
  matmul:TYPE:MxNxK[:OPTION]...    TYPE is f32, f64, f16, bf16, c64 or c128; one size: a square
  linear:TYPE:MxNxK[:OPTION]...    TYPE is the weights', also q4_0, q4_k ...; x and y are f32
  convert:FROM:TO:SHAPE[:OPTION]...  types also f8_e4m3fn and f8_e5m2; SHAPE is like 140x3851
  softmax:TYPE:SHAPE[:OPTION]...   and log_softmax
  attention:TYPE:HxLxSxD[:OPTION]...  heads, queries, keys and head size; f32, f16 or bf16
Options of products (for linear, the operands are x, w and y in place of a, b and c):
  nt, tn, tt, nnt ...   which of a, b and c are stored transposed
  a=TYPE                one operand's type
  lda=N, sa=RxC         its leading dimension, or all its strides
  conj=a, conj=ab       conjugates
  batch=N, batch=NxM    a batch
  relaxed               the accuracy
  unpacked              linear on weights as they lie
Options of convert and softmax, from x to y:
  axis=N, y=TYPE        a softmax's axis (default: the last), and its output's type
  t                     x is stored with its last two axes exchanged
  order=0x2x3x1         the order of y's axes in memory
  sx=AxB, sy=AxB        all of an operand's strides
  inplace, saturate, relaxed
Options of attention, from q, k and v to y:
  groups=N, dv=N        the heads of k and v, and the head size of v
  kv=TYPE, y=TYPE       also k= and v=; these two may be q8_0 or q4_0
  causal, window=N, mask=bool, mask=f16, softcap, sinks, slopes, batch=N, relaxed
  interleaved           the heads of a position lie together
  sq=AxBxC              all of an operand's strides; sm= for the mask
Any part may be a list (f32,bf16), a doubling range (1..512) or a stepped one (8..64+8):
  matmul:bf16,f16,f32:1..32768x4096x4096)";

/// Refuses a first argument that is neither an option nor a subcommand.
void check_subcommand(const CLI::App& app, std::string_view word) {
  std::vector<std::string> names;
  for (const CLI::App* sub : app.get_subcommands({})) names.push_back(sub->get_name());
  if (word.starts_with('-') || std::ranges::count(names, word) > 0) return;
  const std::string likely =
      word.find(':') != std::string_view::npos ? concat("bench ", word) : suggestion(word, names);
  refuse("there is no subcommand '", word, "'; ",
         likely.empty() ? "cliffless --help lists them" : concat("did you mean '", likely, "'?"));
}

int run(int argc, char** argv) {
  if (const auto status = launch({argv + 1, argv + argc})) return *status;
  CLI::App app("Mixed-precision kernels with no performance cliffs.", "cliffless");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(0, 1);
  Flags flags;
  std::string threads;
  std::string offsets = "0";
  std::string device = "cpu";
  std::map<const CLI::App*, int (*)(const Flags&)> actions;
  const auto command = [&](const char* name, int (*action)(const Flags&), const char* description) {
    CLI::App* sub = app.add_subcommand(name, description);
    actions[sub] = action;
    sub->add_flag("--json", flags.json, "Print JSON");
    if (action == compare) return sub;
    sub->add_option("-t,--threads", threads, "Thread counts: 4, 1,2 or 1..16 (default: all cores)");
    sub->add_option("--device", device,
                    "Where to run: cpu, or cuda[:N] or opencl[:N] as info lists them");
    if (action != info) sub->footer(kProblemHelp);
    return sub;
  };
  const auto add_duration = [](CLI::App* sub, const char* name, double& seconds,
                               const char* description) {
    sub->add_option_function<std::string>(
        name, [&seconds, name](const std::string& text) { seconds = parse_duration(name, text); },
        description);
  };

  CLI::App* bench_command =
      command("bench", bench, "Time problems or a model's weights, and check the answers");
  bench_command->add_option("--time", flags.bench.budget, "Seconds of samples for each problem")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  bench_command->add_flag("--list", flags.list, "For a model: name every tensor that is not run");

  CLI::App* sweep_command =
      command("sweep", sweep, "Look for cliffs among sizes, layouts, types and threads");
  sweep_command->add_option(
      "subjects", flags.subjects,
      "Operations; alignments, views or shapes; or problems with ranges of sizes "
      "(default: everything)");
  sweep_command->add_flag("--quick", flags.quick, "Fewer and smaller problems");
  sweep_command->add_flag("--changing", flags.changing,
                          "Take a new size of the problems on each call, beside repeating each");
  sweep_command->add_option(
      "--against", flags.against,
      "Also sweep the CBLAS in this shared library, such as the OpenBLAS in NumPy's wheel");
  sweep_command->add_option("--report", flags.report, "Write a page of plots to this HTML file");

  CLI::App* compare_command =
      command("compare", compare, "Find speed regressions between runs of bench --json");
  compare_command->add_option("runs", flags.subjects, "OLD and NEW: JSON files, or folders of them")
      ->expected(2)
      ->required();
  compare_command
      ->add_option("--threshold", flags.threshold, "The percentage that a change must surely pass")
      ->check(CLI::Range(0.0, 1000.0))
      ->capture_default_str();

  CLI::App* tune_command =
      command("tune", tune, "Search for faster plans, and keep them for later calls");
  add_duration(tune_command, "--budget", flags.budget,
               "The time for all the problems: 90s, 10m (default: 60s)");
  tune_command->add_flag("--exhaustive", flags.exhaustive,
                         "Try every plan, however long that takes");
  tune_command->add_flag("--list", flags.list, "List every candidate with its time or its failure");
  tune_command->add_option("--import", flags.import_from, "First add the records in this file");
  tune_command->add_option("--export", flags.export_to,
                           "Afterwards write all records to this file");

  CLI::App* explain_command =
      command("explain", explain, "Show a problem's plan, where it is from, and why others lost");
  explain_command->add_option("problems", flags.subjects, "Problems")->required();
  explain_command->add_flag("--all", flags.list, "Also list the kernels that could not be chosen");

  CLI::App* stress_command =
      command("stress", stress, "Multiply for a long time, and check every result");
  stress_command->add_option("problem", flags.subjects, "A product (default: matmul:f32:2048)")
      ->expected(0, 1);
  add_duration(stress_command, "--duration", flags.duration, "How long: 30s, 2h (default: 10m)");

  command("info", info, "Show the CPU, the devices, their limits and the kernels");
  // These two are here for --help.
  app.add_subcommand("run", kRunSummary);
  app.add_subcommand("plug-in", kPlugInSummary);

  for (CLI::App* sub : {bench_command, tune_command}) {
    sub->add_option("subjects", flags.subjects,
                    "Problems, model files or folders, or llama-7b, llama-13b, llama-33b");
    sub->add_flag("--relaxed", flags.relaxed, "Use relaxed accuracy throughout");
    sub->add_option("--batch", flags.batches, "For a model: rows of activations")
        ->capture_default_str();
    sub->add_option("--type", flags.types, "For a built-in model: the weights' types")
        ->capture_default_str();
    sub->add_option("--quantize", flags.quantize,
                    "For a model: quantize it first, to q4_k, q8_0 ...");
    sub->add_flag("--unpacked", flags.unpacked, "For a model: use the weights as they lie");
  }
  for (CLI::App* sub : {bench_command, tune_command, sweep_command})
    sub->add_flag("--cold", flags.bench.cold, "Take the operands from memory, not from cache");
  for (CLI::App* sub : {bench_command, sweep_command})
    sub->add_option("--offset", offsets,
                    "Bytes from a cache line to each operand, rounded up to whole elements: 16 as "
                    "malloc gives, 1 for one element (default: 0)");
  for (CLI::App* sub : {bench_command, explain_command, stress_command})
    sub->add_option("--plan", flags.bench.plan,
                    "Force a kernel and any of its parameters: tiled,tn=128");

  if (argc > 1) check_subcommand(app, argv[1]);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (app.get_subcommands().empty() || !actions.contains(app.get_subcommands()[0])) {
    fmt::print(stderr, "{}", app.help());
    return 2;
  }
  flags.bench.device = parse_device(device);
  if (flags.bench.device.kind != Device::Kind::cpu) {
    gpu::info_of(flags.bench.device);
    if (!threads.empty()) refuse("--threads is for the CPU, not for ", device);
    threads = "1";
  }
  flags.threads = threads.empty() ? std::vector{default_threads()}
                                  : expand_counts("--threads", threads, kMaxThreads);
  flags.offsets = expand_counts("--offset", offsets, kCacheLine - 1, 0);
  const auto action = actions.at(app.get_subcommands()[0]);
  if (flags.threads.size() > 1 && (action == sweep || action == stress))
    refuse("--threads is '", threads, "'; give this command one count");
  if (flags.offsets.size() > 1 && action == sweep)
    refuse("--offset is '", offsets, "'; give this command one offset");
  return action(flags);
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
