#include "survey/changes.hpp"

#include <cmath>

namespace cliffless {
namespace {

std::vector<double> units_of(const Runs& runs) {
  std::vector<double> units;
  for (const std::vector<double>& run : runs) {
    const auto size = std::ssize(run);
    const auto parts = runs.size() >= 3 ? 1 : std::min<std::ptrdiff_t>(size, 8);
    for (std::ptrdiff_t part = 0; part < parts; ++part)
      units.push_back(
          median({run.begin() + size * part / parts, run.begin() + size * (part + 1) / parts}));
  }
  return units;
}

}  // namespace

Change change_between(const Runs& before, const Runs& after) {
  const std::vector<double> old_units = units_of(before);
  const std::vector<double> new_units = units_of(after);
  Change change{median(old_units), median(new_units), {}};
  change.ratio = old_units.size() > 1 && new_units.size() > 1
                     ? unpaired_ratio(new_units, old_units)
                     : Ratio{change.after / change.before, 0, INFINITY};
  return change;
}

}  // namespace cliffless
