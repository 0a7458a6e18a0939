#pragma once

#include <vector>

#include "core/function_ref.hpp"

namespace cliffless {

/// Seconds a call.
struct Timing {
  double median = 0;
  double best = 0;
  /// The interquartile range, as a share of the median.
  double spread = 0;
  std::vector<double> samples;
};

Timing summarize(std::vector<double> samples);

double clock_seconds();
double seconds_of(FunctionRef<void()> call);

/// Seconds a call over a millisecond or so, straight after other work: it warms up first, unless
/// a call is long enough not to care.
double sample(FunctionRef<void()> call);

/// Warms up, then takes samples for about `budget` seconds, and three at least. A sample holds
/// enough calls that reading the clock does not count.
Timing time_calls(double budget, FunctionRef<void()> call);

/// The turns into which a budget is cut, when other work is timed between them.
inline constexpr double kTurns = 10;

/// `time_calls` in about kTurns turns, and three at least. After each, `between` gets the turn's
/// median and may do other work; the next turn warms up again.
Timing time_in_turns(double budget, FunctionRef<void()> call, FunctionRef<void(double)> between);

}  // namespace cliffless
