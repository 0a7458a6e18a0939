// The search runs on injected timings. Only the last tests start processes, and they judge no time.
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <set>

#include "core/problem_text.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"
#include "plan/table.hpp"
#include "support.hpp"
#include "tune/search.hpp"

namespace cliffless::test {
namespace {

Space space_for(const std::string& word, int threads = 2) {
  const Problem problem = parse_problem(word);
  return space_of(problem, threads, modelled_plan(problem, threads), preferred_kernels({}));
}

/// A machine whose speed drifts by half, with 6% of noise and a few outliers on top.
class Simulated final : public Trials {
 public:
  Simulated(std::function<double(const Plan&)> seconds, std::uint64_t seed)
      : seconds_(std::move(seconds)), dice_(seed) {}

  void check(const Plan& plan, double /*patience*/) override { clock_ += 2 * seconds_(plan); }
  double time(const Plan& plan, double /*patience*/) override {
    const double noise =
        (1 + 1e-3 * static_cast<double>(dice_.between(0, 60))) * (dice_.one_in(30) ? 2 : 1);
    const double seconds = seconds_(plan) * noise * (1.25 + 0.25 * std::sin(clock_));
    clock_ += seconds;
    return seconds;
  }
  double now() override { return clock_; }

 private:
  std::function<double(const Plan&)> seconds_;
  Dice dice_;
  double clock_ = 0;
};

Tuning run_search(const Space& space, Trials& trials, SearchLimits limits = {}) {
  return search(space, trials, limits, [](std::size_t, double) { return true; });
}

TEST(Tuner, TriesAllOfASmallSpaceAndFindsAPlantedWinner) {
  const Space space = space_for("softmax:f32:999x300");
  const Plan& planted = space.plans.back();
  Simulated trials([&](const Plan& plan) { return plan == planted ? 0.95e-3 : 1e-3; }, 1);
  const Tuning tuning = run_search(space, trials);
  EXPECT_EQ(tuning.candidates.size(), space.plans.size());
  EXPECT_EQ(tuning.best.plan, to_string(planted));
  EXPECT_NEAR(tuning.best.seconds / tuning.usual.seconds, 0.95, 0.015);
}

TEST(Tuner, DescendsALargeSpaceWithinItsBudget) {
  const Space space = space_for("matmul:f32:1000");
  // Each parameter that differs from those of a plan far down the list costs 7%.
  const Plan goal = *std::find_if(space.plans.rbegin(), space.plans.rend(), [&](const Plan& plan) {
    return plan.kernel == space.plans[0].kernel && plan.values[0] == space.plans[0].values[0];
  });
  const auto seconds_of = [&](const Plan& plan) {
    double seconds = plan.kernel == goal.kernel ? 0.02 : 0.04;
    for (std::size_t i = 0; i < plan.values.size(); ++i)
      seconds *= plan.values[i] == goal.values[i] ? 1 : 1.07;
    return seconds;
  };
  const std::string wanted = to_string(goal).substr(0, to_string(goal).find(",threads"));
  int found = 0;
  for (int seed = 0; seed < 20; ++seed) {
    Simulated trials(seconds_of, seed);
    const Tuning tuning = run_search(space, trials);
    EXPECT_LT(tuning.candidates.size(), space.plans.size() / 2);
    EXPECT_LE(trials.now(), 60);
    found += tuning.best.plan.starts_with(wanted + ",threads") ? 1 : 0;
  }
  // A plan whose first time is an outlier gets no second one.
  EXPECT_GE(found, 17);
}

TEST(Tuner, KeepsNoWinnerOfNoiseAlone) {
  const Space space = space_for("matmul:f32:100");
  for (int seed = 0; seed < 20; ++seed) {
    Simulated trials([](const Plan&) { return 0.01; }, seed);
    const Tuning tuning = run_search(space, trials, {.budget = 20});
    EXPECT_EQ(tuning.best.plan, tuning.usual.plan) << seed;
  }
}

TEST(Tuner, ConfirmsWhatItHasWhenStopped) {
  const Space space = space_for("matmul:f32:1000");
  Simulated trials([&](const Plan& plan) { return plan == space.plans[2] ? 0.7e-3 : 1e-3; }, 1);
  const Tuning tuning =
      search(space, trials, {}, [](std::size_t tried, double) { return tried < 5; });
  EXPECT_EQ(tuning.candidates.size(), 5U);
  EXPECT_EQ(tuning.best.plan, to_string(space.plans[2]));
}

TEST(Tuner, StartsNoTrialHalfASecondAfterItIsStopped) {
  const Space space = space_for("matmul:f32:1000");
  for (const double stop : {1.0, 25.0, 42.0, 53.0}) {
    Simulated trials([&](const Plan& plan) { return plan == space.plans[2] ? 0.05 : 0.1; }, 1);
    search(space, trials, {}, [&](std::size_t, double) { return trials.now() < stop; });
    // A simulated trial cannot be given up: one is running at the stop, and one at the end.
    EXPECT_GE(trials.now(), stop);
    EXPECT_LT(trials.now(), stop + 0.1 + 0.5 + 2 * 0.32);
  }
}

TEST(Tuner, KeepsToItsDeadlineOrSaysThatItCouldCompareNothing) {
  const Space space = space_for("matmul:f32:1000");
  const auto seconds = [&](const Plan& plan) { return plan == space.plans[0] ? 1 : 0.5; };
  Simulated trials(seconds, 1);
  const Tuning tuning = run_search(space, trials, {.budget = 10, .deadline = 11});
  EXPECT_EQ(tuning.best.plan, tuning.usual.plan) << "too few pairs to be sure";
  EXPECT_LT(trials.now(), 11 + 3.2);
  Simulated hurried(seconds, 1);
  EXPECT_THROW(run_search(space, hurried, {.budget = 1, .first_deadline = 2}), OutOfTime);
}

TEST(Tuner, OffersOnlyPlansWithAStrictResultsBitsAtEverySizeOfTheirBucket) {
  Dice dice(1);
  for (const auto& [word, neighbour] : std::map<std::string, std::string>{
           {"matmul:f32:40x90x600", "matmul:f32:37x95x700"},
           {"matmul:bf16:3x70x2100:nt:c=f32", "matmul:bf16:3x81x2500:nt:c=f32"},
           {"linear:q4_0:5x70x576", "linear:q4_0:6x90x544"}}) {
    const Space space = space_for(word);
    const Problem other = parse_problem(neighbour);
    const auto bytes = [](const std::string& text, const Plan& plan) {
      const std::string name = to_string(plan);
      return expect_right(text, {.options = {.plan = name}, .most_terms = 1});
    };
    const std::string expected =
        bytes(neighbour, space.plans[0].kernel->refit(space.plans[0], parse_problem(word), other));
    for (int round = 0; round < 15; ++round) {
      const Plan& plan = space.plans[dice.between(0, std::ssize(space.plans) - 1)];
      const Plan fitted = plan.kernel->refit(plan, parse_problem(word), other);
      ASSERT_EQ(plan.kernel->refusal(other, fitted), nullptr) << to_string(fitted);
      EXPECT_TRUE(bytes(neighbour, fitted) == expected) << to_string(fitted);
    }
  }
  const auto orders = [](const std::string& word) {
    std::set<std::string_view> all;
    for (const Plan& plan : space_for(word).plans) all.insert(plan.kernel->order());
    return all.size();
  };
  EXPECT_EQ(orders("linear:q4_0:1x64x256"), 1U);
  EXPECT_EQ(orders("linear:q4_0:1x64x256:relaxed"), has_matrix_unit() ? 3U : 2U);
}

TEST(Tuner, KeepsTheNumberOfTilesWhenItRefitsAPlan) {
  const Problem tuned = parse_problem("matmul:f32:1000");
  const Plan plan = choose_plan(tuned, 2, "tiled,swap=0,tm=1000,tn=512");
  const Plan fitted = plan.kernel->refit(plan, tuned, parse_problem("matmul:f32:1010x1025x1000"));
  EXPECT_EQ(fitted.values[1], 1010);
  EXPECT_EQ(ceil_div(1025, fitted.values[2]), 2);
}

/// A kernel that does what a real plan does, but for its fault.
class Faulty final : public Kernel {
 public:
  explicit Faulty(std::string_view fault) : Kernel("test", fault) {}

  bool serves(const Problem& /*problem*/) const override { return true; }
  std::span<const Parameter> parameters() const override { return {}; }
  const char* unsupported(const Problem& /*problem*/) const override { return nullptr; }
  void candidates(const Problem& /*problem*/, int /*threads*/,
                  FunctionRef<void(const Plan&)> offer) const override {
    offer({this});
  }
  const char* refusal(const Problem& /*problem*/, const Plan& /*plan*/) const override {
    return nullptr;
  }
  double cost(const Problem& /*problem*/, const Plan& /*plan*/) const override {
    return family() == "correct" ? 2 : 1;
  }
  Plan refit(const Plan& plan, const Problem& /*from*/, const Problem& /*to*/) const override {
    return plan;
  }
  std::string_view order() const override { return ""; }

  void run(const Problem& problem, const Plan& /*plan*/, const Arguments& arguments,
           const Context& context) const override {
    if (family() == "unbuilt") throw std::runtime_error("it does not build");
    if (family() == "crashes") std::raise(SIGSEGV);
    while (family() == "hangs") pause();
    auto done = problem.as<ProductProblem>();
    if (family() == "even") done.n &= -2;
    const Plan real = modelled_plan(done, 1);
    real.kernel->run(done, real, arguments, context);
  }
};

TEST(Fork, TheTunerSurvivesCandidatesThatAreWrongFailHangOrCrash) {
  const std::array faulty = {Faulty("even"), Faulty("unbuilt"), Faulty("hangs"), Faulty("crashes"),
                             Faulty("correct")};
  const std::array<const Kernel*, 5> kernels = {&faulty[0], &faulty[1], &faulty[2], &faulty[3],
                                                &faulty[4]};
  const Problem problem = parse_problem("matmul:f32:64");
  const auto trials =
      isolated({kernels.begin(), kernels.end()}, [&] { return workload_trials(problem, false); });
  const Tuning tuning =
      run_search(space_of(problem, 1, {kernels[0]}, kernels), *trials, {.budget = 8});
  EXPECT_EQ(tuning.best.plan, "test.correct,threads=1");
  ASSERT_EQ(tuning.candidates.size(), 5U);
  const std::array causes = {"wrong for matmul:f32:13x27x65", "does not build", "no answer in 2 s",
                             "Segmentation fault"};
  for (std::size_t i = 0; i < causes.size(); ++i)
    EXPECT_NE(tuning.candidates[i + 1].failure.find(causes[i]), std::string::npos)
        << tuning.candidates[i + 1].failure;
}

TEST(Fork, TheTunerGivesUpATrialThatWouldNeverEnd) {
  const Space space = space_for("softmax:f32:9");
  const auto endless = [] {
    return isolated({}, []() -> std::unique_ptr<Trials> {
      for (;;) pause();
    });
  };
  int calls = 0;
  const Tuning stopped = search(space, *endless(), {}, [&](auto...) { return ++calls < 2; });
  EXPECT_EQ(calls, 2);
  EXPECT_TRUE(stopped.candidates.empty());
  EXPECT_THROW(run_search(space, *endless(), {.first_deadline = 0.05}), OutOfTime);
  const auto throws = [&](auto...) { return ++calls < 4 ? true : throw std::range_error("mine"); };
  EXPECT_THROW(search(space, *endless(), {}, throws), std::range_error);
}

TEST(Fork, TheTunerSaysWhenItCannotMakeOperands) {
  const auto trials = isolated({}, []() -> std::unique_ptr<Trials> { throw std::bad_alloc(); });
  EXPECT_THROW(run_search(space_for("softmax:f32:9"), *trials), NoTrials);
}

}  // namespace
}  // namespace cliffless::test
