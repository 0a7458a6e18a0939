// What the limits' probes touch, and how their times are judged. No test here reads a clock's
// value.
#include "measure/limits.hpp"

#include "core/problem_text.hpp"
#include "cpu/micro_kernel.hpp"
#include "measure/memory_probe.hpp"
#include "measure/timing.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

/// Returns these times, one in each turn.
LimitProbe scripted(std::string_view name, std::vector<double> times) {
  return {name, [times = std::move(times), turn = 0U]() mutable { return times.at(turn++); }};
}

TEST(Limits, TheBindingOneIsFoundThoughTheMachineDrifts) {
  // The machine's speed changes from turn to turn, and one run of each probe is interrupted.
  LimitGauge gauge({scripted("FMA", {2, 60, 2, 6, 4}), scripted("read", {8, 24, 80, 24, 16})});
  for (const double seconds : {10, 30, 10, 30, 20}) gauge.measure_beside(seconds);
  EXPECT_EQ(gauge.binding().name, "read");
  EXPECT_DOUBLE_EQ(gauge.binding().fraction, 0.8);
}

TEST(Limits, AreMeasuredBetweenTheTurnsOfAProblem) {
  std::string order;
  const auto note = [&](char what) {
    if (!order.ends_with(what)) order += what;
  };
  const Timing timing = time_in_turns(
      0, [&] { note('p'); }, [&](double) { note('l'); });
  EXPECT_EQ(order, "plplpl");
  EXPECT_EQ(timing.samples.size(), 3U);
}

std::vector<std::string_view> names_for(const char* word) {
  const Problem problem = parse_problem(word);
  std::vector<std::string_view> names;
  for (const LimitProbe& probe : Limits().probes(problem, least_traffic(problem), 1))
    names.push_back(probe.name);
  return names;
}

TEST(Limits, AreNamedForTheInstructionAndTheMixOfBytes) {
  using Names = std::vector<std::string_view>;
  EXPECT_EQ(names_for("matmul:f32:1x256x256"), (Names{"FMA", "read"}));
  EXPECT_EQ(names_for("matmul:f64:256x256x1"), (Names{"FMA", "write"}));
  EXPECT_EQ(names_for("convert:f32:f16:1000"), Names{"copy"});
  EXPECT_EQ(names_for("softmax:f32:10x100"), Names{"copy"});
  for (const auto& [word, type, name] :
       {std::tuple{"matmul:bf16:256", DType::bf16, "bf16 dot"},
        std::tuple{"linear:q4_0:64x256x256:relaxed", DType::q8_0, "int8 dot"}}) {
    const Problem problem = parse_problem(word);
    const Kernel& kernel = *choose_plan(problem, 1).kernel;
    const bool used = kernel.micro_kernel(problem)->a_type == type;
    EXPECT_EQ(names_for(word)[0], kernel.target() == "amx" ? "AMX" : used ? name : "FMA") << word;
  }
}

TEST(Limits, TheProbeOfMemoryHasTheProblemsOwnBytes) {
  const Workload conversion(parse_problem("convert:f32:f16:539140"), false);
  const Regions regions = conversion.regions().value();
  EXPECT_EQ(regions.traffic().read, (std::array<Index, kMostInputs>{Index{4} * 539140}));
  EXPECT_EQ(regions.traffic().written, 2 * 539140);
  EXPECT_EQ(regions.written.data(), conversion.output().data());

  const Workload packed(parse_problem("linear:bf16:3x64x128"), false);
  EXPECT_EQ(packed.regions().value().traffic().total(), 4 * 3 * 128 + 2 * 64 * 128 + 4 * 3 * 64);

  const Workload in_place(parse_problem("convert:f32:bf16:1000:inplace"), false);
  EXPECT_TRUE(in_place.regions().value().in_place());
  EXPECT_EQ(in_place.working_set(), 4000);
}

TEST(Limits, TheProbesOwnMemoryHasTheProblemsMix) {
  std::vector<std::byte> memory(30 * kProbeBlock);
  const Traffic mix{{3000, 1000}, 2000};
  const Regions apart = regions_in(memory, mix, false);
  EXPECT_FALSE(apart.in_place());
  EXPECT_EQ(apart.traffic().total(), 30 * kProbeBlock);
  EXPECT_EQ(apart.traffic().written, 10 * kProbeBlock);
  const Regions in_place = regions_in(memory, {{4000, 0}, 2000}, true);
  EXPECT_TRUE(in_place.in_place());
  EXPECT_EQ(in_place.traffic().read[0], 30 * kProbeBlock);
  EXPECT_EQ(in_place.traffic().written, 15 * kProbeBlock);
}

TEST(Limits, TheSlicesOfAProbeWriteAllTheOutputAndNothingElse) {
  constexpr Index kBlocks = 100;
  const std::vector<std::byte> input(kBlocks * kProbeBlock, std::byte{1});
  for (const Stores stores : {Stores::non_temporal, Stores::vectors, Stores::libc}) {
    for (const Index read : {Index{0}, Index{7}, kBlocks}) {
      for (const Index written : {Index{1}, Index{50}, kBlocks - 2}) {
        std::vector<std::byte> output(kBlocks * kProbeBlock);
        const std::span from = std::span(input).first(read * kProbeBlock);
        const Regions regions{{from, from},
                              std::span(output).subspan(kProbeBlock, written * kProbeBlock)};
        for (Index task = 0; task < 3; ++task) move_bytes(slice_of(regions, task, 3), stores);
        EXPECT_EQ(std::ranges::count(regions.written, std::byte{0}), 0);
        EXPECT_EQ(std::ranges::count(output, std::byte{0}), (kBlocks - written) * kProbeBlock);
      }
    }
    std::vector<std::byte> both = input;
    const Regions narrowing{{both, {}}, std::span(both).first(both.size() / 2)};
    for (Index task = 0; task < 3; ++task) {
      EXPECT_TRUE(slice_of(narrowing, task, 3).in_place());
      move_bytes(slice_of(narrowing, task, 3), stores);
    }
    EXPECT_EQ(both, input);
  }
}

}  // namespace
}  // namespace cliffless::test
