// Cliffs, regressions and wrong results are planted in injected timings and outputs.
#include <cmath>

#include "core/problem_text.hpp"
#include "support.hpp"
#include "survey/changes.hpp"
#include "survey/cliffs.hpp"
#include "survey/endurance.hpp"

namespace cliffless::test {
namespace {

using Model = std::function<double(const Point&)>;
constexpr Machine kMachine{32, {32 << 10, 512 << 10, 32 << 20}};

double noise(Dice& dice) {
  return (1 + 1e-3 * static_cast<double>(dice.between(0, 150))) * (dice.one_in(15) ? 2 : 1);
}

/// Sweeps a machine whose speed jumps between rounds, and whose samples are noisy on top of that.
std::vector<Finding> findings(const Series& series, const Model& seconds, int seed = 1) {
  Dice dice(seed);
  const auto stopwatch = [&](const std::vector<Point>& points, int rounds) {
    std::vector<std::vector<double>> samples(points.size());
    for (int round = 0; round < rounds; ++round) {
      const double mood = dice.among({1.0, 1.6});
      for (std::size_t i = 0; i < points.size(); ++i)
        samples[i].push_back(seconds(points[i]) * mood * noise(dice));
    }
    return samples;
  };
  return sweep({series}, kMachine, stopwatch, [](const SweepProgress&) {})[0].findings;
}

Series squares(Index first, Index last) {
  Series series;
  for (Index n = first; n <= last; ++n)
    series.points.push_back({parse_problem(concat("matmul:f32:", n))});
  return series;
}

double smooth(const Point& point) { return point.problem.flops() / 1e11; }

TEST(Sweep, ReportsNothingForNoiseAlone) {
  for (int seed = 0; seed < 5; ++seed)
    EXPECT_TRUE(findings(squares(500, 900), smooth, seed).empty());
}

TEST(Sweep, FindsASlowSizeWhereverItFallsAmongTheWindows) {
  for (Index slow = 501; slow < 520; ++slow) {
    const auto found = findings(squares(500, 520), [&](const Point& p) {
      return smooth(p) * (p.problem.n == slow ? 1.35 : 1);
    });
    ASSERT_FALSE(found.empty()) << slow;
    for (const Finding& finding : found) EXPECT_EQ(finding.expected.slow, slow - 500);
    EXPECT_STREQ(found.back().expected.cause, "slower than a larger problem");
  }
}

TEST(Sweep, TellsAStepFromTheEdgeOfACacheOrOfAVector) {
  const auto step_at = [](Index edge) {
    return findings(squares(edge - 3, edge + 3),
                    [=](const Point& p) { return smooth(p) * (p.problem.n > edge ? 1.7 : 1); });
  };
  const auto cliff = step_at(500);
  ASSERT_EQ(cliff.size(), 1U);
  EXPECT_EQ(cliff[0].expected.leaves, 0);
  EXPECT_NEAR(cliff[0].ratio.value, 1.7, 0.15);
  const auto cache = step_at(204);
  ASSERT_EQ(cache.size(), 1U);
  EXPECT_EQ(cache[0].expected.leaves, 2);
  EXPECT_TRUE(step_at(16).empty());
}

TEST(Sweep, DoesNotBlameACacheForAChangeOfPlan) {
  const auto found = findings(squares(201, 207), [](const Point& p) {
    return smooth(p) * (p.planned_as.value_or(p.problem).n > 204 ? 1.7 : 1);
  });
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].expected.leaves, 0);
  EXPECT_STREQ(found[0].expected.cause, "slower than with its neighbour's plan");
}

TEST(Sweep, FindsSlowerNarrowTypesAndSlowerThreads) {
  const Problem f32 = parse_problem("matmul:f32:64");
  const Series types{"",
                     Series::Rule::narrower,
                     {{f32}, {parse_problem("matmul:f16:64")}, {parse_problem("matmul:bf16:64")}}};
  const auto narrow =
      findings(types, [](const Point& p) { return p.problem.a.dtype == DType::bf16 ? 1.25 : 1; });
  ASSERT_EQ(narrow.size(), 1U);
  EXPECT_EQ(narrow[0].expected.slow, 2U);
  const Series threads{"", Series::Rule::threads, {{f32, 1}, {f32, 2}, {f32, 4}}};
  const auto more = findings(threads, [](const Point& p) {
    return p.threads == 2 ? 0.6 : p.threads == 4 ? 0.8 : 1;
  });
  ASSERT_EQ(more.size(), 1U);
  EXPECT_EQ(more[0].expected.slow, 2U);
}

TEST(Sweep, DropsASuspectThatIsSlowOnlyAtFirst) {
  int calls = 0;
  EXPECT_TRUE(findings(squares(500, 502), [&](const Point& p) {
                return smooth(p) * (p.problem.n == 501 && ++calls <= 20 ? 2 : 1);
              }).empty());
  EXPECT_GT(calls, 20);
}

/// Each run has a speed of its own, within `drift`.
Runs runs(Dice& dice, int count, double seconds, double drift) {
  Runs all(count);
  for (std::vector<double>& run : all) {
    const double mood = 1 + drift * 1e-2 * static_cast<double>(dice.between(0, 100));
    while (run.size() < 100) run.push_back(seconds * mood * noise(dice));
  }
  return all;
}

TEST(Compare, FindsATenPercentRegressionAndNotNoise) {
  Dice dice(1);
  for (int round = 0; round < 100; ++round) {
    for (const auto& [count, drift] : std::map<int, double>{{1, 0}, {8, 0.06}}) {
      const Runs before = runs(dice, count, 1, drift);
      const Change same = change_between(before, runs(dice, count, 1, drift));
      EXPECT_FALSE(same.is_slower(0.02) || same.is_faster(0.02));
      EXPECT_TRUE(change_between(before, runs(dice, count, 1.1, drift)).is_slower(0.02));
    }
  }
  EXPECT_FALSE(change_between({{1}}, {{9}}).is_slower(0.02));
}

TEST(Statistics, IntervalsAreTheTextbookOnes) {
  std::vector<double> values;
  while (values.size() < 20) values.push_back(static_cast<double>(values.size() + 1));
  const std::vector<double> ones(20, 1);
  const Ratio paired = paired_ratio(values, ones);
  EXPECT_EQ((std::array{paired.low, paired.value, paired.high}), (std::array{4.0, 10.5, 17.0}));
  EXPECT_TRUE(std::isinf(paired_ratio(std::span(values).first(7), ones).high));
  // Logarithms of 0, 1 and 2 have a standard error of 1/√3, and t is 9.925 for two degrees of
  // freedom.
  const Ratio welch = unpaired_ratio(std::vector{1.0, std::exp(1.0), std::exp(2.0)}, ones);
  EXPECT_NEAR(std::log(welch.high), 1 + 9.925 / std::sqrt(3), 1e-9);
}

TEST(Stress, CountsEveryWrongResult) {
  Workload workload(parse_problem("matmul:f32:20"), false);
  int calls = 0;
  Index wrong = 0;
  Index reported = 0;
  const auto run = [&] {
    // The first and the fourth write nothing, and the seventh has one bit wrong.
    ++calls;
    if (calls != 1 && calls != 4) workload.run(Options{});
    if (calls == 7) const_cast<std::byte&>(workload.output()[400]) ^= std::byte{1};
  };
  endure(
      workload, run, 1e-6, [&](double) { return calls < 10; },
      [&](const Interval& interval) {
        wrong += interval.wrong;
        reported += interval.calls;
      });
  EXPECT_EQ(wrong, 3);
  EXPECT_EQ(reported, 10);
}

}  // namespace
}  // namespace cliffless::test
