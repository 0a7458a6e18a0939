// Finds cliffs: problems that are slow beside their neighbours. docs/cliffs.md gives the rules.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/problem.hpp"
#include "measure/statistics.hpp"

namespace cliffless {

/// Problems that are called one after another, on the same operands.
struct Shapes {
  /// The word with ranges that stands for them.
  std::string word;
  std::vector<Problem> problems;
  /// Whether each timed call follows others of its own shape.
  bool repeated = false;
};

struct Point {
  Problem problem;
  int threads = 1;
  bool cold = false;
  /// If set, the point runs with the like of this problem's plan, and not with its own.
  std::optional<Problem> planned_as{};
  /// As Workload takes it.
  Index offset = 0;
  /// If set, the time is the mean of these, and `problem` is the one that has room for all.
  std::optional<Shapes> shapes{};
};

/// Points that are compared with each other.
struct Series {
  enum class Rule {
    sizes,     // Each with the next, which is larger.
    narrower,  // Each with the first, which is f32.
    threads,   // Each with the one before, which has fewer.
    within,    // Each with the first, by `limit`.
  };

  std::string title;
  Rule rule = Rule::sizes;
  std::vector<Point> points;
  double limit = 0;
  /// Of a point that is not `within` it.
  const char* cause = "slow beside its plain form";
};

/// What the rules need to know of the machine.
struct Machine {
  /// In a vector.
  Index vector_bytes = 32;
  /// L1 and L2 of a core, and L3.
  std::array<Index, 3> caches{};
};

enum class FindingKind { cliff, vector_step, cache };

/// The time of point `slow` should be at most `limit` times that of point `other`.
struct Expectation {
  std::size_t slow;
  std::size_t other;
  double limit;
  const char* cause;
  /// If not 0, `slow` outgrows this level of cache, and a step there is no cliff.
  int leaves = 0;
  /// Whether `slow` needs one more vector than `other`, and the limit allows nothing for that.
  bool next_vector = false;

  /// What it means if this fails.
  FindingKind kind() const {
    return next_vector   ? FindingKind::vector_step
           : leaves != 0 ? FindingKind::cache
                         : FindingKind::cliff;
  }
};

std::vector<Expectation> expectations_of(const Series& series, const Machine& machine);

struct Finding {
  Expectation expected;
  Ratio ratio;
};

struct SeriesResult {
  /// For each point, from its fastest visit.
  std::vector<double> seconds;
  std::vector<Finding> findings;
};

/// Takes `rounds` samples of each point, in turns. It returns each point's, in seconds a call.
using Stopwatch =
    std::function<std::vector<std::vector<double>>(const std::vector<Point>& points, int rounds)>;

struct SweepProgress {
  /// 0 for the first measurement, then each later one.
  int pass;
  std::size_t done;
  std::size_t count;
  const std::string& title;
};

/// Measures all the series, and then their suspects twice more, at other times. A finding is an
/// expectation that failed each time, and the last time by more than the noise.
std::vector<SeriesResult> sweep(const std::vector<Series>& all, const Machine& machine,
                                const Stopwatch& stopwatch,
                                const std::function<void(const SweepProgress&)>& progress);

}  // namespace cliffless
