#include "measure/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace cliffless {
namespace {

/// Of the mean of the logarithms.
struct Estimate {
  double mean = 0;
  double variance = 0;
  double freedom;

  explicit Estimate(std::span<const double> times)
      : freedom(static_cast<double>(times.size()) - 1) {
    for (const double time : times) mean += std::log(time) / (freedom + 1);
    for (const double time : times)
      variance += std::pow(std::log(time) - mean, 2) / freedom / (freedom + 1);
  }
};

/// The 99.5th percentile of Student's t, a little high between the table's entries.
double student(double freedom) {
  constexpr std::array kFew = {63.66, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499};
  return freedom < 8 ? kFew[static_cast<std::size_t>(std::max(freedom, 1.0)) - 1]
                     : 2.576 + 6.3 / freedom;
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

Ratio paired_ratio(std::span<const double> over, std::span<const double> under) {
  std::vector<double> ratios;
  for (std::size_t i = 0; i < std::min(over.size(), under.size()); ++i)
    ratios.push_back(over[i] / under[i]);
  std::ranges::sort(ratios);
  // The sign test: as many may lie below the true median as heads come up.
  const auto count = static_cast<double>(ratios.size());
  std::size_t outside = 0;
  for (double log_chance = count * std::log(0.5), tail = 0; (tail += std::exp(log_chance)) <= 0.005;
       ++outside)
    log_chance +=
        std::log((count - static_cast<double>(outside)) / static_cast<double>(outside + 1));
  if (outside == 0) return {median(ratios), 0, INFINITY};
  return {median(ratios), ratios[outside - 1], ratios[ratios.size() - outside]};
}

Ratio unpaired_ratio(std::span<const double> over, std::span<const double> under) {
  const Estimate a(over);
  const Estimate b(under);
  const double variance = a.variance + b.variance;
  const double freedom =
      variance * variance /
      (a.variance * a.variance / a.freedom + b.variance * b.variance / b.freedom);
  const double margin = variance > 0 ? student(freedom) * std::sqrt(variance) : 0;
  const double change = a.mean - b.mean;
  return {std::exp(change), std::exp(change - margin), std::exp(change + margin)};
}

}  // namespace cliffless
