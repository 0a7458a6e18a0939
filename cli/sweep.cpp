#include <fmt/core.h>

#include "catalogue.hpp"
#include "commands.hpp"
#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "measure/workload.hpp"
#include "output.hpp"
#include "plan/table.hpp"
#include "platform/cpu_info.hpp"
#include "platform/files.hpp"
#include "survey.hpp"
#include "survey/stopwatches.hpp"
#include "variants.hpp"

namespace cliffless::cli {
namespace {

bool is_word(const std::string& subject) { return subject.find(':') != std::string::npos; }

/// The series of the catalogue that an operation's name, or a kind of case, stands for.
std::vector<Series> series_named(const std::string& name, int threads, bool quick) {
  if (name == "alignments") return alignment_series(threads, quick);
  if (name == "views") return view_series(threads, quick);
  if (name == "shapes") return shape_series(threads, quick);
  if (std::ranges::count(operation_names(), name) == 0) {
    refuse("'", name, "' is not an operation (", listed_operations(), "), ",
           "a kind of case (alignments, views, shapes), or a problem such as matmul:f32:8..64+1");
  }
  std::vector<Series> all = default_series(threads, quick);
  std::erase_if(all, [&](const Series& each) { return each.points[0].problem.name() != name; });
  return all;
}

Series series_of_word(const std::string& word, const Flags& flags) {
  const int threads = flags.threads.back();
  Series series =
      flags.changing ? changing_series(word, threads) : sizes_series(word, threads, false);
  for (Point& point : series.points) {
    point.cold = flags.bench.cold;
    point.offset = flags.offsets.back();
  }
  return series;
}

std::vector<Series> chosen_series(const Flags& flags) {
  const int threads = flags.threads.back();
  if ((flags.changing || flags.offsets.back() != 0) &&
      std::ranges::none_of(flags.subjects, is_word))
    refuse(flags.changing ? "--changing" : "--offset",
           " is for problems, such as matmul:f32:8..64+1");
  if (flags.subjects.empty()) return default_series(threads, flags.quick);
  std::vector<Series> chosen;
  for (const std::string& subject : flags.subjects) {
    if (is_word(subject)) {
      chosen.push_back(series_of_word(subject, flags));
    } else {
      std::ranges::move(series_named(subject, threads, flags.quick), std::back_inserter(chosen));
    }
  }
  return chosen;
}

/// Those that a point runs.
std::span<const Problem> problems_of(const Point& point) {
  return point.shapes ? std::span(point.shapes->problems) : std::span(&point.problem, 1);
}

/// Leaves out what the device cannot run, or has no threads for. A device may compile a kernel for
/// each shape, so it takes changing shapes only from words that are `named`.
std::vector<Series> moved_to(Device device, std::vector<Series> all, bool named) {
  if (device.kind == Device::Kind::cpu) return all;
  std::erase_if(all, [&](const Series& series) {
    return std::ranges::any_of(series.points, [&](const Point& point) {
      const bool wide = part_of(point.problem.accumulator_type()) == DType::f64;
      return point.threads != series.points[0].threads || (point.shapes && !named) ||
             (!named && ((wide && !gpu::info_of(device).has_f64) ||
                         std::ranges::none_of(preferred_kernels(device), [&](const Kernel* kernel) {
                           return kernel->serves(point.problem);
                         })));
    });
  });
  for (Series& series : all) {
    for (Point& point : series.points) {
      point.problem.set_device(device);
      if (!point.shapes) continue;
      for (Problem& shape : point.shapes->problems) shape.set_device(device);
    }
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
      Json& point = entry["points"].emplace_back(Json{{"problem", to_string(points[i].problem)},
                                                      {"threads", points[i].threads},
                                                      {"cold", points[i].cold},
                                                      {"offset", points[i].offset},
                                                      {"seconds", survey.results[s].seconds[i]}});
      if (const auto& shapes = points[i].shapes)
        point.update({{"shapes", shapes->word}, {"repeated", shapes->repeated}});
    }
    for (const auto& [expected, ratio] : survey.results[s].findings) {
      entry["findings"].push_back({{"slow", expected.slow},
                                   {"other", expected.other},
                                   {"kind", kind_name(expected.kind())},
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
          {"cliffs", survey.count(FindingKind::cliff)},
          {"vector_steps", survey.count(FindingKind::vector_step)},
          {"series", all}};
}

void print(const Survey& survey) {
  for (std::size_t s = 0; s < survey.series.size(); ++s) {
    for (const Finding& finding : survey.results[s].findings) {
      const FindingKind kind = finding.expected.kind();
      fmt::print("{:5}  {}\n",
                 kind == FindingKind::cliff   ? "CLIFF"
                 : kind == FindingKind::cache ? "cache"
                                              : "step",
                 describe(survey.series[s], finding));
    }
  }
  fmt::print("{}: {}\n", printable(survey.library), survey.summary());
  std::fflush(stdout);
}

}  // namespace

int sweep(const Flags& flags) {
  // Everything is read first, so that a mistake does not end a long run.
  const Device device = flags.bench.device;
  const bool named = std::ranges::any_of(flags.subjects, is_word);
  const std::vector<Series> series = moved_to(device, chosen_series(flags), named);
  if (device.kind != Device::Kind::cpu && !flags.against.empty())
    refuse("--against takes a CBLAS, which runs on the CPU; leave out --device");
  for (const Series& each : series) {
    for (const Point& point : each.points) std::ranges::for_each(problems_of(point), check_can_run);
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
        return std::ranges::all_of(problems_of(p), suits_cblas) &&
               p.threads == flags.threads.back();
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
  return surveys[0].count(FindingKind::cliff) > 0 ? 1 : 0;
}

}  // namespace cliffless::cli
