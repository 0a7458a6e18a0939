#include "survey/cliffs.hpp"

#include <cmath>

#include "measure/traffic.hpp"

namespace cliffless {
namespace {

constexpr double kOverLarger = 1.15;
constexpr double kOverSmaller = 1.3;
/// "Slower" means by more than this: two runs of one problem differ as much, by where their
/// operands happen to lie.
constexpr double kSlower = 1.05;

double work_of(const Problem& p, Index unit) {
  const auto size = [&](Index extent) { return static_cast<double>(round_up(extent, unit)); };
  const auto [batch, m, n, k] = p.sizes();
  return static_cast<double>(batch) * size(m) * size(n) * size(k);
}

bool is_larger(const Problem& a, const Problem& b) {
  const OperandViews x = a.views();
  const OperandViews y = b.views();
  return a.name() == b.name() && a.accuracy() == b.accuracy() && x.packed == y.packed &&
         std::ranges::equal(x.all_inputs(), y.all_inputs(), {}, &View::dtype, &View::dtype) &&
         x.output.dtype == y.output.dtype &&
         std::ranges::equal(a.sizes(), b.sizes(), std::greater_equal{}) &&
         work_of(a, 1) > work_of(b, 1);
}

/// A cache starts to miss before it is full, and still helps for a while after.
int level_left(const Point& smaller, const Point& larger, const Machine& machine) {
  for (int level = 3; level >= 1 && !larger.cold; --level) {
    const Index bytes = machine.caches[level - 1];
    if (least_traffic(larger.problem) > bytes / 2 &&
        least_traffic(smaller.problem) < bytes * (level < 3 ? larger.threads : 1))
      return level;
  }
  return 0;
}

/// The points of a series that are held and timed together.
std::size_t window_end(const Series& series, std::size_t begin) {
  if (series.rule != Series::Rule::sizes) return series.points.size();
  return std::min(begin + (series.points[begin].cold ? 4 : 8), series.points.size());
}

/// Drops a vector step whose pair also passed the higher limit, which allows for the vector.
void drop_lesser_steps(std::vector<Finding>& findings) {
  const std::vector<Finding> all = findings;
  std::erase_if(findings, [&](const Finding& step) {
    return step.expected.next_vector && std::ranges::any_of(all, [&](const Finding& other) {
             return !other.expected.next_vector && other.expected.slow == step.expected.slow &&
                    other.expected.other == step.expected.other;
           });
  });
}

/// The first measurement of a series.
class Screening {
 public:
  Screening(const Series& series, const Machine& machine)
      : series_(series),
        expectations_(expectations_of(series, machine)),
        ratios_(expectations_.size()),
        seconds_(series.points.size(), INFINITY) {}

  void visit(const Stopwatch& stopwatch) {
    // Windows overlap by one point, so that every pair of neighbours is in one.
    for (std::size_t begin = 0, end = 0; end < series_.points.size(); begin = end - 1) {
      end = window_end(series_, begin);
      const auto first = series_.points.begin();
      const auto samples =
          stopwatch({first + static_cast<Index>(begin), first + static_cast<Index>(end)}, kRounds);
      for (std::size_t i = begin; i < end; ++i)
        seconds_[i] = std::min(seconds_[i], median(samples[i - begin]));
      for (std::size_t i = 0; i < expectations_.size(); ++i) {
        const Expectation& e = expectations_[i];
        if (std::min(e.slow, e.other) < begin || std::max(e.slow, e.other) >= end) continue;
        for (int round = 0; round < kRounds; ++round)
          ratios_[i].push_back(samples[e.slow - begin][round] / samples[e.other - begin][round]);
      }
    }
  }

  SeriesResult suspects() const {
    SeriesResult result{seconds_, {}};
    for (std::size_t i = 0; i < expectations_.size(); ++i) {
      if (median(ratios_[i]) > expectations_[i].limit)
        result.findings.push_back({expectations_[i], {}});
    }
    return result;
  }

 private:
  static constexpr int kRounds = 3;

  const Series& series_;
  std::vector<Expectation> expectations_;
  std::vector<std::vector<double>> ratios_;
  std::vector<double> seconds_;
};

}  // namespace

std::vector<Expectation> expectations_of(const Series& series, const Machine& machine) {
  std::vector<Expectation> all;
  for (std::size_t i = 1; i < series.points.size(); ++i) {
    const Point& point = series.points[i];
    const Point& before = series.points[i - 1];
    if (series.rule == Series::Rule::narrower) {
      all.push_back({i, 0, kSlower, "a narrower type is slower"});
    } else if (series.rule == Series::Rule::threads) {
      all.push_back({i, i - 1, kSlower, "more threads are slower"});
    } else if (series.rule == Series::Rule::within) {
      all.push_back({i, 0, series.limit, series.cause});
    } else if (is_larger(point.problem, before.problem)) {
      // Time should grow with the work. Growing with the work in whole vectors is no cliff, but a
      // step of its own kind.
      const Index lanes =
          greater(machine.vector_bytes / size_of(point.problem.accumulator_type()), 1);
      const auto growth = [&](Index unit) {
        return work_of(point.problem, unit) / work_of(before.problem, unit);
      };
      all.push_back({i - 1, i, kOverLarger, "slower than a larger problem"});
      all.push_back({i, i - 1, kOverSmaller * std::max(growth(1), growth(lanes)),
                     "slow for its work", level_left(before, point, machine)});
      if (growth(lanes) > growth(1))
        all.push_back(
            {i, i - 1, kOverSmaller * growth(1), "a step to the next whole vector", 0, true});
    }
  }
  return all;
}

std::vector<SeriesResult> sweep(const std::vector<Series>& all, const Machine& machine,
                                const Stopwatch& stopwatch,
                                const std::function<void(const SweepProgress&)>& progress) {
  // Visits are far apart, so that a slow spell of the machine leaves no dip in a curve.
  constexpr std::size_t kVisits = 3;
  std::vector<Screening> screenings;
  screenings.reserve(all.size());
  for (const Series& series : all) screenings.emplace_back(series, machine);
  for (std::size_t turn = 0; turn < kVisits * all.size(); ++turn) {
    progress({0, turn, kVisits * all.size(), all[turn % all.size()].title});
    screenings[turn % all.size()].visit(stopwatch);
  }
  std::vector<SeriesResult> results(all.size());
  std::ranges::transform(screenings, results.begin(), &Screening::suspects);
  for (const int pass : {1, 2}) {
    for (std::size_t s = 0; s < all.size(); ++s) {
      if (!results[s].findings.empty()) progress({pass, s, all.size(), all[s].title});
      std::vector<Finding> standing;
      for (const Finding& suspect : results[s].findings) {
        const Expectation& e = suspect.expected;
        const auto samples =
            stopwatch({all[s].points[e.slow], all[s].points[e.other]}, pass == 1 ? 11 : 41);
        const Ratio ratio = paired_ratio(samples[0], samples[1]);
        if ((pass == 1 ? ratio.value : ratio.low) > e.limit) standing.push_back({e, ratio});
      }
      results[s].findings = standing;
    }
  }
  for (std::size_t s = 0; s < all.size(); ++s) {
    drop_lesser_steps(results[s].findings);
    for (Finding& finding : results[s].findings) {
      Expectation& e = finding.expected;
      if (e.leaves == 0) continue;
      Point borrowing = all[s].points[e.slow];
      borrowing.planned_as = all[s].points[e.other].problem;
      const auto samples = stopwatch({all[s].points[e.slow], borrowing}, 41);
      if (paired_ratio(samples[0], samples[1]).low <= kOverLarger) continue;
      e.leaves = 0;
      e.cause = "slower than with its neighbour's plan";
    }
  }
  return results;
}

}  // namespace cliffless
