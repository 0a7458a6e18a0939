#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/problem_text.hpp"
#include "cpu/model.hpp"
#include "support.hpp"
#include "survey/plan_timings.hpp"

namespace cliffless::test {
namespace {

TEST(CpuModels, ServeTheirOwnCpusAndThenTheirVendors) {
  for (const cpu::CpuModel& model : cpu::cpu_models()) {
    EXPECT_EQ(cpu::model_for(model.vendor, model.architecture, model.lanes, {}).name, model.name);
    const cpu::CpuModel other = cpu::model_for(model.vendor, "a later one", model.lanes, {});
    EXPECT_TRUE(other.is_default && other.vendor == model.vendor && other.lanes == model.lanes)
        << model.name;
  }
  EXPECT_EQ(cpu::model_for("AuthenticAMD", "cpu family 25, model 17", 16, {}).name, "zen4");
  for (const int lanes : {1, 4, 8, 16})
    EXPECT_EQ(cpu::model_for("another vendor", "", lanes, {}).lanes, std::max(lanes, 8));
}

TEST(CpuModels, TakeTheCachesThatTheSystemReports) {
  const cpu::CpuModel usual = cpu::model_for("", "", 16, {});
  const cpu::CpuModel small = cpu::model_for("", "", 16, {64 << 10, 256 << 10, 0});
  EXPECT_EQ(small.caches.l1, 64 << 10);
  EXPECT_EQ(small.caches.l3, usual.caches.l3);
  EXPECT_EQ(small.blocks.large, 128 << 10);
}

TEST(RecordedTimings, HoldThePlannerToItsLosses) {
  int judged = 0;
  for (const auto& entry : std::filesystem::directory_iterator(CLIFFLESS_TIMINGS)) {
    if (entry.is_directory()) continue;
    SCOPED_TRACE(entry.path().string());
    std::ifstream file(entry.path());
    std::optional<PlanTimings> timings;
    try {
      timings.emplace(file);
    } catch (const std::domain_error&) {
      continue;
    }
    ++judged;
    EXPECT_EQ(timings->model.name, entry.path().stem());
    const Losses losses = losses_by_model(*timings);
    ASSERT_GT(losses.each.size(), 500U);
    EXPECT_EQ(losses.untimed.size(), 0U)
        << "the candidates have changed: run benchmarks/fit-cpu again";
    EXPECT_LE(losses.mean(), 0.03);
    // The target is 15% on every choice. Until it is met, these hold what docs/cost-model.md
    // reports.
    const Loss& worst = losses.each.front();
    EXPECT_LE(worst.share, 0.5) << to_string(worst.timed->problem) << ' '
                                << to_string(worst.chosen);
    EXPECT_LE(losses.each[losses.each.size() / 40].share, 0.15);
  }
  if (judged == 0) GTEST_SKIP() << "this build has the kernels of no CPU that was timed";
}

constexpr const char* kTimings = R"(cliffless plan timings, version 1
cpu "A vendor" "A core"
sets scalar
caches 32768 524288 33554432
threads 1
cycles_per_second 3e+09
problem convert:f32:f32:300x300:t 1000
 scalar.runs 1:150,320,0=250
 scalar.transpose 1:64,32,0=100 1:128,64,0=120
)";

TEST(RecordedTimings, AreWrittenAsTheyWereRead) {
  std::istringstream file(kTimings);
  const PlanTimings timings(file);
  ASSERT_EQ(timings.problems.size(), 1U);
  EXPECT_EQ(timings.problems[0].plans.at(2).cycles, 1200);
  std::ostringstream written;
  timings.write(written);
  EXPECT_EQ(written.str(), kTimings);
}

TEST(RecordedTimings, SayWhatIsWrong) {
  for (const auto& [right, wrong, cause] :
       {std::array<std::string, 3>{"version 1", "version 2", "first line"},
        {"threads 1", "threads many", "not whole"},
        {"scalar.runs", "scalar.walks", "names no kernel"},
        {"=250", "=slow", "not a timed plan"}}) {
    std::string text = kTimings;
    std::istringstream file(text.replace(text.find(right), right.size(), wrong));
    expect_refusal([&] { const PlanTimings timings(file); }, {cause});
  }
}

}  // namespace
}  // namespace cliffless::test
