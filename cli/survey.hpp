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

  /// Findings that are not a cache's edge.
  std::size_t cliffs() const;
  std::size_t problems() const;
};

/// "P takes 1.42x the time of Q (1.38 to 1.47; limit 1.15): slower than a larger problem".
std::string describe(const Series& series, const Finding& finding);

/// A self-contained page. The first survey is ours.
std::string html_report(const std::vector<Survey>& surveys, double peak_flops, double bandwidth);

}  // namespace cliffless::cli
