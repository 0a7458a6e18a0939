#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>

#include "commands.hpp"
#include "output.hpp"
#include "platform/json_file.hpp"
#include "survey/changes.hpp"

namespace cliffless::cli {
namespace {

namespace fs = std::filesystem;

/// What one side's files hold.
struct Side {
  struct Entry {
    Runs runs;
    bool correct = true;
  };

  std::vector<std::string> order;
  std::map<std::string, Entry> entries;
  std::set<std::string> cpus;

  /// A folder stands for its JSON files.
  explicit Side(const fs::path& path) {
    std::set<fs::path> files = {path};
    if (fs::is_directory(path)) {
      files.clear();
      for (const auto& file : fs::directory_iterator(path)) {
        if (file.path().extension() == ".json") files.insert(file.path());
      }
    }
    for (const fs::path& file : files) read(file);
    if (entries.empty()) refuse(path.string(), " holds no results of `cliffless bench --json`");
  }

  void read(const fs::path& file) {
    const Json results = read_json(file, 256 << 20);
    if (!results.is_array())
      refuse(file.string(), " is not the list that `cliffless bench --json` prints");
    for (std::size_t i = 0; i < results.size(); ++i) {
      try {
        add(results[i]);
      } catch (const std::exception& error) {
        refuse(file.string(), ": result ", i + 1, ": ", error.what());
      }
    }
  }

  void add(const Json& result) {
    if (result.value("version", kJsonVersion) != kJsonVersion)
      refuse("its version is ", result["version"].dump(), ", and this cliffless reads 1");
    std::string name = result.at("problem");
    if (const std::string device = result.value("device", "cpu"); device != "cpu") {
      name += " --device " + device;
    } else if (result.contains("threads")) {
      name += " -t " + result["threads"].dump();
    }
    if (result.value("cold", false)) name += " --cold";
    name += offset_flag(result.value("offset", 0));
    if (result.contains("model")) name += " in " + result["model"].get<std::string>();
    std::vector<double> samples = result.value("samples", std::vector<double>{});
    if (samples.empty()) samples = {result.at("seconds").get<double>()};
    if (!(std::ranges::min(samples) > 0)) refuse("a time is not positive");
    if (!entries.contains(name)) order.push_back(name);
    entries[name].runs.push_back(samples);
    entries[name].correct &= result.value("correct", true);
    cpus.insert(result.value("device_name", result.value("cpu", "")));
  }
};

}  // namespace

int compare(const Flags& flags) {
  const Side before(flags.subjects[0]);
  const Side after(flags.subjects[1]);
  if (std::ranges::none_of(after.order,
                           [&](const std::string& name) { return before.entries.contains(name); }))
    refuse(flags.subjects[0], " and ", flags.subjects[1],
           " have no problem in common, on the same threads");
  if (before.cpus != after.cpus)
    fmt::print(stderr, "cliffless: warning: the runs are from different CPUs\n");

  std::vector<std::string> names = before.order;
  std::ranges::copy_if(after.order, std::back_inserter(names),
                       [&](const std::string& name) { return !before.entries.contains(name); });
  std::size_t width = 7;
  for (const std::string& name : names) width = std::max(width, printable(name).size());
  if (!flags.json)
    fmt::print("{:{}} {:>9} {:>9} {:>7}  {:17} {}\n", "problem", width, "old", "new", "time",
               "99% interval", "verdict");
  Json results = Json::array();
  int regressions = 0;
  for (const std::string& name : names) {
    Json& result = results.emplace_back(Json{{"version", kJsonVersion}, {"problem", name}});
    std::string columns(45, ' ');
    const bool wrong = after.entries.contains(name) && !after.entries.at(name).correct;
    std::string verdict = wrong ? "wrong" : before.entries.contains(name) ? "removed" : "added";
    if (before.entries.contains(name) && after.entries.contains(name)) {
      const Change change =
          change_between(before.entries.at(name).runs, after.entries.at(name).runs);
      const auto [ratio, low, high] = change.ratio;
      const double threshold = flags.threshold / 100;
      if (!wrong)
        verdict = change.is_slower(threshold)   ? "slower"
                  : change.is_faster(threshold) ? "faster"
                                                : "no sure change";
      result.update({{"old_seconds", change.before},
                     {"new_seconds", change.after},
                     {"ratio", ratio},
                     {"low", low},
                     {"high", high}});
      columns = fmt::format(
          "{:>9} {:>9} {:+6.1f}%  {:16}", format_seconds(change.before),
          format_seconds(change.after), 100 * (ratio - 1),
          std::isinf(high) ? "too few samples"
                           : fmt::format("{:+.1f} to {:+.1f}", 100 * (low - 1), 100 * (high - 1)));
    }
    result["verdict"] = verdict;
    regressions += verdict == "slower" || verdict == "wrong" ? 1 : 0;
    if (!flags.json) fmt::print("{:{}} {}  {}\n", printable(name), width, columns, verdict);
  }
  flags.json ? print_json(results)
             : fmt::print("{} regression{}\n", regressions, regressions == 1 ? "" : "s");
  return regressions > 0 ? 1 : 0;
}

}  // namespace cliffless::cli
