// Cliffs, regressions and wrong results are planted in injected timings and outputs.
#include <cmath>

#include "core/problem_text.hpp"
#include "support.hpp"
#include "survey/changes.hpp"
#include "survey/cliffs.hpp"
#include "survey/endurance.hpp"
#include "survey/stopwatches.hpp"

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
      return smooth(p) * (p.problem.sizes()[2] == slow ? 1.35 : 1);
    });
    ASSERT_FALSE(found.empty()) << slow;
    for (const Finding& finding : found) EXPECT_EQ(finding.expected.slow, slow - 500);
    EXPECT_STREQ(found.back().expected.cause, "slower than a larger problem");
  }
}

TEST(Sweep, TellsAStepFromTheEdgeOfACacheOrOfAVector) {
  const auto step_at = [](Index edge) {
    return findings(squares(edge - 3, edge + 3), [=](const Point& p) {
      return smooth(p) * (p.problem.sizes()[2] > edge ? 1.7 : 1);
    });
  };
  const auto cliff = step_at(500);
  ASSERT_EQ(cliff.size(), 1U);
  EXPECT_EQ(cliff[0].expected.leaves, 0);
  EXPECT_NEAR(cliff[0].ratio.value, 1.7, 0.15);
  const auto cache = step_at(204);
  ASSERT_EQ(cache.size(), 1U);
  EXPECT_EQ(cache[0].expected.leaves, 2);
  EXPECT_EQ(cache[0].expected.kind(), FindingKind::cache);
  const auto vector = step_at(16);
  ASSERT_EQ(vector.size(), 1U);
  EXPECT_EQ(vector[0].expected.kind(), FindingKind::vector_step);
  EXPECT_EQ(vector[0].expected.slow, 4U);
}

TEST(Sweep, CallsAStepACliffIfAWholeVectorDoesNotExplainIt) {
  const auto step_of = [](double ratio) {
    return findings(squares(15, 18), [=](const Point& p) {
      return smooth(p) * (p.problem.sizes()[2] > 16 ? ratio : 1);
    });
  };
  EXPECT_TRUE(step_of(1.2).empty());
  const auto steep = step_of(5);
  ASSERT_EQ(steep.size(), 1U);
  EXPECT_EQ(steep[0].expected.kind(), FindingKind::cliff);
}

TEST(Sweep, HoldsEachFormOfAProblemToThePlainOne) {
  Series series{"", Series::Rule::within, {}, 1.15, "misaligned"};
  for (const Index offset : {0, 16, 1})
    series.points.push_back({.problem = parse_problem("softmax:f32:64"), .offset = offset});
  const auto found = findings(series, [](const Point& p) { return p.offset == 16 ? 1.4 : 1; });
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].expected.slow, 1U);
  EXPECT_EQ(found[0].expected.kind(), FindingKind::cliff);
  EXPECT_STREQ(found[0].expected.cause, "misaligned");
}

Index past_line(const void* data) {
  return static_cast<Index>(reinterpret_cast<std::uintptr_t>(data) % kCacheLine);
}

TEST(Workload, StartsItsOperandsPastACacheLineInWholeElements) {
  using Offsets = std::array<Index, 3>;
  for (const auto& [word, offset, expected] : std::vector<std::tuple<const char*, Index, Offsets>>{
           {"matmul:f32:9x8x7", 0, {0, 0, 0}},
           {"matmul:f32:9x8x7", 16, {16, 16, 16}},
           {"matmul:bf16:9x8x7:c=f64", 1, {2, 2, 8}},
           {"linear:q4_0:2x8x64", 16, {16, 0, 16}},
           {"linear:q4_0:2x8x64:unpacked", 1, {4, 2, 4}}}) {
    Workload workload(parse_problem(word), false, offset);
    const auto at = std::get<ProductArguments>(workload.take_turn());
    EXPECT_EQ((Offsets{past_line(at.a), past_line(at.b), past_line(at.c)}), expected) << word;
    EXPECT_EQ(workload.check(Options{}), std::nullopt) << word;
  }
  for (const char* word : {"convert:f32:bf16:1008:inplace", "softmax:f32:16x16:sx=-16x1"})
    EXPECT_EQ(Workload(parse_problem(word), false, 16).check(Options{}), std::nullopt) << word;
}

TEST(Workload, SolvesSmallerProblemsOnTheSameMemory) {
  for (const auto& [room, word] :
       {std::pair{"matmul:f32:1x64x40:batch=8", "matmul:f32:1x64x7:batch=8"},
        std::pair{"linear:q4_0:9x8x64", "linear:q4_0:2x8x64"},
        std::pair{"softmax:f32:8x40:inplace", "softmax:f32:8x7:inplace"}}) {
    Workload workload(parse_problem(room), false);
    const void* input = workload.regions().value().read[0].data();
    ASSERT_TRUE(fits_in(parse_problem(word), workload.problem())) << word;
    EXPECT_FALSE(fits_in(workload.problem(), parse_problem(word))) << word;
    workload.reshape(parse_problem(word));
    EXPECT_EQ(workload.regions().value().read[0].data(), input);
    EXPECT_EQ(workload.check(Options{}), std::nullopt) << word;
  }
  EXPECT_FALSE(fits_in(parse_problem("matmul:f16:8"), parse_problem("matmul:f32:9")));
  EXPECT_FALSE(fits_in(parse_problem("linear:f32:1x8x8"), parse_problem("linear:f32:1x9x8")));
}

TEST(Sweep, ChangesTheShapeOnEachCallOrRepeatsEach) {
  Shapes shapes;
  for (const int depth : {1, 2, 3})
    shapes.problems.push_back(parse_problem(concat("matmul:f32:1x4x", depth)));
  Workload workload(shapes.problems.back(), false);
  for (const auto& [repeated, expected] :
       {std::pair{false, "123"}, std::pair{true, "111122223333"}}) {
    shapes.repeated = repeated;
    std::string depths;
    sample_shapes(workload, shapes, [&] { depths += concat(workload.problem().sizes()[3]); });
    EXPECT_EQ(depths, expected);
  }
}

TEST(Sweep, DoesNotBlameACacheForAChangeOfPlan) {
  const auto found = findings(squares(201, 207), [](const Point& p) {
    return smooth(p) * (p.planned_as.value_or(p.problem).sizes()[2] > 204 ? 1.7 : 1);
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
  const auto narrow = findings(types, [](const Point& p) {
    return p.problem.views().output.dtype == DType::bf16 ? 1.25 : 1;
  });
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
                return smooth(p) * (p.problem.sizes()[2] == 501 && ++calls <= 20 ? 2 : 1);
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
