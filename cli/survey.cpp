#include "survey.hpp"

#include <fmt/core.h>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "output.hpp"

namespace cliffless::cli {

std::size_t Survey::count(FindingKind kind) const {
  std::size_t found = 0;
  for (const SeriesResult& result : results)
    found += std::ranges::count(result.findings, kind,
                                [](const Finding& f) { return f.expected.kind(); });
  return found;
}

std::size_t Survey::problems() const {
  std::size_t points = 0;
  for (const Series& each : series) points += each.points.size();
  return points;
}

std::string Survey::summary() const {
  const auto counted = [&](FindingKind kind, const char* noun) {
    return concat(count(kind), ' ', noun, count(kind) == 1 ? "" : "s");
  };
  return concat(counted(FindingKind::cliff, "cliff"), " and ",
                counted(FindingKind::vector_step, "vector step"), " among ", problems(),
                " problems");
}

const char* kind_name(FindingKind kind) {
  return kind == FindingKind::cliff   ? "cliff"
         : kind == FindingKind::cache ? "cache"
                                      : "vector_step";
}

std::string point_name(const Point& point) {
  const std::string word =
      !point.shapes ? to_string(point.problem)
                    : point.shapes->word + (point.shapes->repeated ? " repeated" : " --changing");
  return word + offset_flag(point.offset) + (point.cold ? " --cold" : "");
}

std::string describe(const Series& series, const Finding& finding) {
  const Expectation& e = finding.expected;
  const Ratio& ratio = finding.ratio;
  const auto name = [&](std::size_t index) {
    const Point& point = series.points[index];
    const bool differ = series.points[e.slow].threads != series.points[e.other].threads;
    return point_name(point) + (differ ? concat(" -t ", point.threads) : "");
  };
  return fmt::format("{} takes {:.2f}x the time of {} ({:.2f} to {:.2f}; limit {:.2f}): {}",
                     name(e.slow), ratio.value, name(e.other), ratio.low, ratio.high, e.limit,
                     e.leaves != 0 ? concat("it leaves L", e.leaves) : e.cause);
}

}  // namespace cliffless::cli
