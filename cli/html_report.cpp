#include <fmt/core.h>

#include "core/dtype.hpp"
#include "core/text.hpp"
#include "measure/device_copy.hpp"
#include "measure/traffic.hpp"
#include "output.hpp"
#include "plot.hpp"
#include "survey.hpp"

namespace cliffless::cli {
namespace {

bool has(const SeriesResult& result, std::size_t point, FindingKind kind) {
  return std::ranges::any_of(result.findings, [&](const Finding& f) {
    return f.expected.slow == point && f.expected.kind() == kind;
  });
}

/// The size that changes along a series.
double size_along(const Series& series, const Problem& p) {
  const Sizes first = series.points.front().problem.sizes();
  const Sizes last = series.points.back().problem.sizes();
  for (const std::size_t axis : {1, 2, 3}) {
    if (first[axis] != last[axis]) return static_cast<double>(p.sizes()[axis]);
  }
  return static_cast<double>(p.sizes()[0]);
}

/// In billions a second.
double rate_of(const Problem& p, double seconds) {
  return (p.flops() > 0 ? p.flops() : static_cast<double>(p.elements())) / seconds / 1e9;
}

Plot::Mark mark_of(const Series& series, const SeriesResult& result, std::size_t i, double x) {
  const Problem& problem = series.points[i].problem;
  const Plot::Ring ring = has(result, i, FindingKind::cliff)         ? Plot::Ring::cliff
                          : has(result, i, FindingKind::vector_step) ? Plot::Ring::vector_step
                                                                     : Plot::Ring::none;
  return {x, rate_of(problem, result.seconds[i]),
          point_name(series.points[i]) + ", " + format_seconds(result.seconds[i]), ring};
}

/// The catalogue's titles have an S for the size. A word of the user's has its range there.
const char* axis_label(const Series& series) {
  return series.title.find('S') != std::string::npos ? "S, the size that changes (log scale)"
                                                     : "the size that changes (log scale)";
}

std::string sizes_plot(const std::vector<Survey>& surveys, const Series& ours) {
  Plot plot{ours.title,
            axis_label(ours),
            ours.points[0].problem.flops() > 0 ? "GFLOP/s" : "10⁹ elements/s",
            false,
            {}};
  for (const Survey& survey : surveys) {
    const auto series = std::ranges::find_if(
        survey.series, [&](const Series& each) { return each.title == ours.title; });
    if (series == survey.series.end()) continue;
    Plot::Curve& curve = plot.curves.emplace_back(Plot::Curve{survey.library, {}});
    for (std::size_t i = 0; i < series->points.size(); ++i)
      curve.marks.push_back(mark_of(*series, survey.results[series - survey.series.begin()], i,
                                    size_along(*series, series->points[i].problem)));
  }
  return to_svg(plot);
}

std::string roofline(const std::vector<Survey>& surveys, double peak, double bandwidth) {
  Plot plot{"Roofline of the products with f32 sums",
            "operations a byte (log scales)",
            "GFLOP/s",
            true,
            {}};
  double least = peak / bandwidth;
  double most = least;
  for (const Survey& survey : surveys) {
    Plot::Curve& curve = plot.curves.emplace_back(Plot::Curve{survey.library, {}, false});
    for (std::size_t s = 0; s < survey.series.size(); ++s) {
      for (std::size_t i = 0; i < survey.series[s].points.size(); ++i) {
        const Problem& p = survey.series[s].points[i].problem;
        if (p.flops() == 0 || part_of(p.accumulator_type()) != DType::f32 ||
            survey.series[s].points[i].shapes)
          continue;
        const double intensity = p.flops() / static_cast<double>(least_traffic(p));
        least = std::min(least, intensity);
        most = std::max(most, intensity);
        curve.marks.push_back(mark_of(survey.series[s], survey.results[s], i, intensity));
      }
    }
  }
  if (plot.curves[0].marks.empty()) return "";
  plot.curves.push_back({"limit",
                         {{least, least * bandwidth / 1e9, "memory"},
                          {peak / bandwidth, peak / 1e9, "FMAs"},
                          {most, peak / 1e9, "FMAs"}}});
  return to_svg(plot) +
         "<p>Operands that stay in a cache can pass the slope, which is memory's. Integer kernels "
         "can pass the roof, which is that of FMAs.</p>\n";
}

/// A table in which each time has a row, beside its ratio to the first of its series.
std::string comparison_rows(const Survey& survey) {
  std::string rows;
  for (std::size_t s = 0; s < survey.series.size(); ++s) {
    const Series& series = survey.series[s];
    if (series.rule == Series::Rule::sizes) continue;
    const std::vector<double>& seconds = survey.results[s].seconds;
    rows += "<tr><th colspan=\"4\">" + escaped(series.title) + "</th></tr>\n";
    for (std::size_t i = 0; i < series.points.size(); ++i) {
      const bool is_cliff = has(survey.results[s], i, FindingKind::cliff);
      rows += fmt::format("<tr{}><td>{}{}</td><td>{}</td><td>{}</td><td>{:.2f}</td></tr>\n",
                          is_cliff ? " class=\"cliff\"" : "", escaped(point_name(series.points[i])),
                          is_cliff ? " (a cliff)" : "", series.points[i].threads,
                          format_seconds(seconds[i]), seconds[i] / seconds[0]);
    }
  }
  return rows;
}

}  // namespace

std::string html_report(const std::vector<Survey>& surveys, double peak_flops, double bandwidth) {
  std::string page =
      "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" "
      "content=\"width=device-width\">"
      "<title>cliffless sweep</title>\n<style>body{font:15px "
      "sans-serif;margin:2em;color:#111;background:#fff}"
      "svg{max-width:100%;margin:0 1em 1em "
      "0}th,td{padding-right:1.5em;text-align:right}th{padding-top:.8em}"
      "th:first-child,td:first-child{text-align:left;overflow-wrap:anywhere}"
      ".cliff{color:#d00}.vector_step{color:#8a2be2}</style>\n<h1>cliffless sweep</h1>\n";
  page += fmt::format(
      "<p>{}, cliffless {}. A red ring marks a cliff, and a purple one a step to the next whole "
      "vector. Rest the pointer on a dot for its problem and time.</p>\n",
      escaped(processor_name(surveys[0].device)), version());
  for (const Survey& survey : surveys) {
    page += fmt::format("<h2>{}: {}</h2>\n<ul>", escaped(survey.library), survey.summary());
    for (std::size_t s = 0; s < survey.series.size(); ++s) {
      for (const Finding& finding : survey.results[s].findings)
        page += fmt::format("<li class=\"{}\">{}</li>\n", kind_name(finding.expected.kind()),
                            escaped(describe(survey.series[s], finding)));
    }
    page += "</ul>\n";
  }
  page += "<h2>Throughput by size</h2>\n";
  for (const Series& series : surveys[0].series) {
    if (series.rule == Series::Rule::sizes) page += sizes_plot(surveys, series);
  }
  if (const std::string plot = roofline(surveys, peak_flops, bandwidth); !plot.empty())
    page += "<h2>Roofline</h2>\n" + plot;
  if (const std::string rows = comparison_rows(surveys[0]); !rows.empty())
    page +=
        "<h2>Types, threads, layouts, alignments and "
        "shapes</h2>\n<table><tr><th>Problem</th><th>Threads</th><th>Time a call</th><th>Time over "
        "its group's first</th></tr>\n" +
        rows + "</table>\n";
  return page + "</html>\n";
}

}  // namespace cliffless::cli
