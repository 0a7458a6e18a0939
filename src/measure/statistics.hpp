// Ratios of times, with intervals that hold 99% of the time.
#pragma once

#include <span>
#include <vector>

namespace cliffless {

struct Ratio {
  double value = 1;
  double low = 0;
  double high = 0;
};

double median(std::vector<double> values);

/// Of samples that were taken in turns: the median of each pair's ratio. The interval assumes
/// nothing of the noise, and is unbounded for fewer than 8 pairs.
Ratio paired_ratio(std::span<const double> over, std::span<const double> under);

/// Of two sets of independent times, two or more each: Welch's interval on their logarithms.
Ratio unpaired_ratio(std::span<const double> over, std::span<const double> under);

}  // namespace cliffless
