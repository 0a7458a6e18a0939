#include "measure/timing.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "measure/statistics.hpp"

namespace cliffless {
namespace {

/// Seconds beyond which a call does not care what ran before it.
constexpr double kLongCall = 10e-3;

/// The calls of one sample: enough to fill about a hundredth of a budget.
class Batch {
 public:
  Batch(double budget, FunctionRef<void()> call) : call_(call) {
    constexpr double kSamples = 100;
    // The first call pays for threads, plans and page faults.
    if (seconds_of(call) >= budget) return;
    while (run() < budget / kSamples / 2) calls_ *= 2;
  }

  /// Both return the seconds of all the calls.
  double run() const {
    return seconds_of([&] {
      for (long i = 0; i < calls_; ++i) call_();
    });
  }
  double add_to(std::vector<double>& samples) const {
    const double seconds = run();
    samples.push_back(seconds / static_cast<double>(calls_));
    return seconds;
  }

 private:
  FunctionRef<void()> call_;
  long calls_ = 1;
};

}  // namespace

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
  if (seconds > kLongCall) return seconds;
  for (seconds = seconds_of(repeat); seconds < 0.6e-3; seconds = seconds_of(repeat))
    calls *= seconds < 0.1e-3 ? 8 : 2;
  return seconds / static_cast<double>(calls);
}

Timing time_calls(double budget, FunctionRef<void()> call) {
  const Batch batch(budget, call);
  std::vector<double> samples;
  for (double spent = 0; spent < budget || samples.size() < 3;) spent += batch.add_to(samples);
  return summarize(std::move(samples));
}

Timing time_in_turns(double budget, FunctionRef<void()> call, FunctionRef<void(double)> between) {
  const Batch batch(budget, call);
  std::vector<double> samples;
  double spent = 0;
  for (int turns = 0; turns < 3 || spent < budget; ++turns) {
    if (turns > 0 && samples.back() <= kLongCall) batch.run();
    std::vector<double> turn;
    for (const double end = spent + budget / kTurns; turn.empty() || spent < end;)
      spent += batch.add_to(turn);
    samples.insert(samples.end(), turn.begin(), turn.end());
    between(median(std::move(turn)));
  }
  return summarize(std::move(samples));
}

}  // namespace cliffless
