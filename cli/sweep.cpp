#include <fmt/core.h>

#include "catalogue.hpp"
#include "commands.hpp"
#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "measure/workload.hpp"
#include "output.hpp"
#include "platform/cpu_info.hpp"
#include "platform/files.hpp"
#include "survey.hpp"
#include "survey/stopwatches.hpp"

namespace cliffless::cli {
namespace {

std::vector<Series> chosen_series(const Flags& flags) {
  const int threads = flags.threads.back();
  if (flags.subjects.empty()) return default_series(threads, flags.quick);
  std::vector<Series> chosen;
  for (const std::string& subject : flags.subjects) {
    if (std::ranges::find(kOpNames, subject) == kOpNames.end()) {
      chosen.push_back(sizes_series(subject, threads, flags.bench.cold));
      continue;
    }
    for (const Series& series : default_series(threads, flags.quick)) {
      if (name_of(series.points[0].problem.op) == subject) chosen.push_back(series);
    }
  }
  return chosen;
}

/// Leaves out what the device cannot run, or has no threads for.
std::vector<Series> moved_to(Device device, std::vector<Series> all, bool named) {
  if (device.kind == Device::Kind::cpu) return all;
  std::erase_if(all, [&](const Series& series) {
    return std::ranges::any_of(series.points, [&](const Point& point) {
      const bool wide = part_of(point.problem.accumulator_type()) == DType::f64;
      return point.threads != series.points[0].threads ||
             (wide && !named && !gpu::info_of(device).has_f64);
    });
  });
  for (Series& series : all) {
    for (Point& point : series.points) point.problem.device = device;
  }
  return all;
}

Survey run_survey(std::string library, Device device, std::vector<Series> series,
                  const Stopwatch& stopwatch) {
  std::vector<SeriesResult> results =
      cliffless::sweep(series, machine_of(device), stopwatch, [&](const SweepProgress& at) {
        show_progress(fmt::format("{} [{}/{}] {}{}", library, at.done + 1, at.count,
                                  at.pass > 0 ? "again: " : "", at.title));
      });
  show_progress("");
  return {std::move(library), device, std::move(series), std::move(results)};
}

Json to_json(const Survey& survey) {
  Json all = Json::array();
  for (std::size_t s = 0; s < survey.series.size(); ++s) {
    const std::vector<Point>& points = survey.series[s].points;
    Json entry{
        {"title", survey.series[s].title}, {"points", Json::array()}, {"findings", Json::array()}};
    for (std::size_t i = 0; i < points.size(); ++i) {
      entry["points"].push_back({{"problem", to_string(points[i].problem)},
                                 {"threads", points[i].threads},
                                 {"cold", points[i].cold},
                                 {"seconds", survey.results[s].seconds[i]}});
    }
    for (const auto& [expected, ratio] : survey.results[s].findings) {
      entry["findings"].push_back({{"slow", expected.slow},
                                   {"other", expected.other},
                                   {"cause", expected.cause},
                                   {"limit", expected.limit},
                                   {"ratio", ratio.value},
                                   {"low", ratio.low},
                                   {"high", ratio.high},
                                   {"leaves_cache", expected.leaves}});
    }
    all.push_back(entry);
  }
  return {{"version", kJsonVersion},
          {"library", survey.library},
          {"cpu", cpu_name()},
          {"device", to_string(survey.device)},
          {"device_name", processor_name(survey.device)},
          {"problems", survey.problems()},
          {"cliffs", survey.cliffs()},
          {"series", all}};
}

void print(const Survey& survey) {
  for (std::size_t s = 0; s < survey.series.size(); ++s) {
    for (const Finding& finding : survey.results[s].findings)
      fmt::print("{}  {}\n", finding.expected.leaves != 0 ? "cache" : "CLIFF",
                 describe(survey.series[s], finding));
  }
  fmt::print("{}: {} cliff{} among {} problems\n", printable(survey.library), survey.cliffs(),
             survey.cliffs() == 1 ? "" : "s", survey.problems());
  std::fflush(stdout);
}

}  // namespace

std::size_t Survey::cliffs() const {
  std::size_t count = 0;
  for (const SeriesResult& result : results)
    count +=
        std::ranges::count(result.findings, 0, [](const Finding& f) { return f.expected.leaves; });
  return count;
}

std::size_t Survey::problems() const {
  std::size_t count = 0;
  for (const Series& each : series) count += each.points.size();
  return count;
}

std::string describe(const Series& series, const Finding& finding) {
  const Expectation& e = finding.expected;
  const Ratio& ratio = finding.ratio;
  const auto name = [&](std::size_t index) {
    const Point& point = series.points[index];
    const bool differ = series.points[e.slow].threads != series.points[e.other].threads;
    return to_string(point.problem) + (differ ? concat(" -t ", point.threads) : "") +
           (point.cold ? " --cold" : "");
  };
  return fmt::format("{} takes {:.2f}x the time of {} ({:.2f} to {:.2f}; limit {:.2f}): {}",
                     name(e.slow), ratio.value, name(e.other), ratio.low, ratio.high, e.limit,
                     e.leaves != 0 ? concat("it leaves L", e.leaves) : e.cause);
}

int sweep(const Flags& flags) {
  // Everything is read first, so that a mistake does not end a long run.
  const Device device = flags.bench.device;
  const bool named = std::ranges::any_of(flags.subjects, [](const std::string& subject) {
    return subject.find(':') != std::string::npos;
  });
  const std::vector<Series> series = moved_to(device, chosen_series(flags), named);
  if (device.kind != Device::Kind::cpu && !flags.against.empty())
    refuse("--against takes a CBLAS, which runs on the CPU; leave out --device");
  for (const Series& each : series) {
    for (const Point& point : each.points) check_can_run(point.problem);
  }
  const Stopwatch peer = flags.against.empty() ? nullptr : cblas_stopwatch(flags.against);
  if (!flags.report.empty()) check_can_write("--report", flags.report);

  std::vector<Survey> surveys = {run_survey("cliffless", device, series, own_stopwatch())};
  if (!flags.json) print(surveys.back());
  if (peer) {
    // Afterwards, since each library's idle threads spin for a while.
    std::vector<Series> shared = series;
    std::erase_if(shared, [&](const Series& each) {
      return !std::ranges::all_of(each.points, [&](const Point& p) {
        return suits_cblas(p.problem) && p.threads == flags.threads.back();
      });
    });
    surveys.push_back(
        run_survey(std::filesystem::path(flags.against).filename(), device, shared, peer));
    if (!flags.json) print(surveys.back());
  }
  if (flags.json) {
    Json all = Json::array();
    for (const Survey& survey : surveys) all.push_back(to_json(survey));
    print_json(all);
  }
  if (!flags.report.empty()) {
    Limits limits(device);
    const int threads = flags.threads.back();
    replace_file(flags.report, html_report(surveys, limits.flops(DType::f32, threads),
                                           limits.bandwidth(beyond_cache_bytes(device), threads)));
  }
  return surveys[0].cliffs() > 0 ? 1 : 0;
}

}  // namespace cliffless::cli
