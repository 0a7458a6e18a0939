// Whether a problem's speed changed between two sets of benchmark runs.
#pragma once

#include <vector>

#include "measure/statistics.hpp"

namespace cliffless {

/// One problem's samples, in each run that measured it.
using Runs = std::vector<std::vector<double>>;

struct Change {
  double before;
  double after;
  /// After over before.
  Ratio ratio;

  bool is_slower(double threshold) const { return ratio.low > 1 + threshold; }
  bool is_faster(double threshold) const { return ratio.high < 1 / (1 + threshold); }
};

/// Samples that follow each other share the machine's mood, so the units are whole runs if there
/// are three or more, and otherwise eighths of each run. With too few samples, nothing is sure.
Change change_between(const Runs& before, const Runs& after);

}  // namespace cliffless
