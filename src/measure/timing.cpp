#include "measure/timing.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace cliffless {

Timing summarize(std::vector<double> samples) {
  std::vector<double> sorted = samples;
  std::ranges::sort(sorted);
  const auto quantile = [&](double share) {
    const double place = share * static_cast<double>(sorted.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                     place - std::floor(place));
  };
  const double median = quantile(0.5);
  return {median, sorted.front(), (quantile(0.75) - quantile(0.25)) / median, std::move(samples)};
}

double seconds_of(FunctionRef<void()> call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double clock_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double sample(FunctionRef<void()> call) {
  long calls = 1;
  const auto repeat = [&] {
    for (long i = 0; i < calls; ++i) call();
  };
  double seconds = seconds_of(repeat);
  if (seconds > 10e-3) return seconds;
  for (seconds = seconds_of(repeat); seconds < 0.6e-3; seconds = seconds_of(repeat))
    calls *= seconds < 0.1e-3 ? 8 : 2;
  return seconds / static_cast<double>(calls);
}

Timing time_calls(double budget, FunctionRef<void()> call) {
  constexpr double kSamples = 100;
  long calls = 1;
  const auto repeat = [&] {
    for (long i = 0; i < calls; ++i) call();
  };
  // The first call pays for threads, plans and page faults.
  if (seconds_of(call) < budget) {
    while (seconds_of(repeat) < budget / kSamples / 2) calls *= 2;
  }
  std::vector<double> samples;
  for (double spent = 0; spent < budget || samples.size() < 3;) {
    const double seconds = seconds_of(repeat);
    spent += seconds;
    samples.push_back(seconds / static_cast<double>(calls));
  }
  return summarize(std::move(samples));
}

}  // namespace cliffless
