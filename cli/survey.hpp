// The results of `cliffless sweep`.
#pragma once

#include "survey/cliffs.hpp"

namespace cliffless::cli {

/// One library's results.
struct Survey {
  std::string library;
  Device device;
  std::vector<Series> series;
  std::vector<SeriesResult> results;

  std::size_t count(FindingKind kind) const;
  std::size_t problems() const;
  /// "1 cliff and 2 vector steps among 300 problems".
  std::string summary() const;
};

/// "cliff", "vector_step" or "cache".
const char* kind_name(FindingKind kind);

/// Its word, and the flags but for threads that time it again.
std::string point_name(const Point& point);

/// "P takes 1.42x the time of Q (1.38 to 1.47; limit 1.15): slower than a larger problem".
std::string describe(const Series& series, const Finding& finding);

/// A self-contained page. The first survey is ours.
std::string html_report(const std::vector<Survey>& surveys, double peak_flops, double bandwidth);

}  // namespace cliffless::cli
