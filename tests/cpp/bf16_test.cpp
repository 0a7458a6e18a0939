// Products of bf16, whose dot-product instruction sums as FMAs do but flushes subnormals.
#include <cmath>

#include "bf16_support.hpp"
#include "core/problem_text.hpp"
#include "cpu/dense/subnormals.hpp"
#include "cpu/model.hpp"
#include "plan/planner.hpp"
#include "plan/table.hpp"

namespace cliffless::test {
namespace {

using enum DType;

/// The kernels that compete on a micro-kernel for pairs, or those on FMAs that sum in its order.
std::vector<const Kernel*> kernels_in_lanes(bool on_pairs) {
  std::vector<const Kernel*> kernels = real_product_kernels();
  std::erase_if(kernels, [&](const Kernel* kernel) {
    const cpu::MicroKernel& record = *kernel->micro_kernel(parse_problem("matmul:bf16:64"));
    return record.order != "lanes" || kernel->family() == "direct" || (record.kr == 2) != on_pairs;
  });
  return kernels;
}

TEST(Bf16, SubnormalsAreExactAtEveryM) {
  struct Case {
    Values x;
    Values w;
    double sum;
  };
  std::vector<std::string> plans = {""};
  for (const Kernel* kernel : kernels_in_lanes(true)) plans.push_back(kernel->name());
  // The last is a subnormal sum of normal products.
  for (const auto& [x, w, sum] :
       {Case{{0x1p-130, 0}, {0x1p100, 0}, 0x1p-30}, Case{{0, 0x1p100}, {0, 0x1p-130}, 0x1p-30},
        Case{{0x1p-70, 0}, {0x1p-70, 0}, 0x1p-140},
        Case{{0x1.02p-57, -0x1.04p-57}, {0x1.02p-56, 0x1p-56}, 0x1p-127}}) {
    for (Index m = 1; m <= 70; m += m < 26 ? 1 : 22) {
      for (const std::string& plan : plans) {
        Values y;
        bytes_of_linear(Guarded(bf16, {m, 2}, x), Guarded(bf16, {50, 2}, w), m % 2 == 0,
                        {.plan = plan}, &y);
        EXPECT_EQ(y, Values(m * 50, sum)) << m << ' ' << plan;
      }
    }
  }
}

TEST(Bf16, AKernelThatRoundsToOddServesOnlyRelaxed) {
  std::vector<const Kernel*> kernels = real_product_kernels();
  std::erase_if(kernels, [](const Kernel* kernel) { return kernel->target() != "neonbf16"; });
  if (kernels.empty()) GTEST_SKIP();
  const std::string plan = kernels.front()->name();
  EXPECT_FALSE(applies("matmul:bf16:256", plan));
  for (const char* word : {"matmul:bf16:256:relaxed", "linear:bf16:64x1024x1024:relaxed"})
    EXPECT_EQ(choose_plan(parse_problem(word), 2).kernel, kernels.front()) << word;
  for (const char* rest :
       {"17x50x301", "33x70x1102:unpacked", "9x40x35:y=bf16", "40x49x257:tnn:unpacked"})
    expect_right(concat("linear:bf16:", rest, ":relaxed"),
                 {.options = {.plan = plan}, .bias = f32});
  for (const bool packed : {false, true}) {
    Values y;
    bytes_of_linear(Guarded(bf16, {9, 1}, {0x1p-70}), Guarded(bf16, {50, 1}, {0x1p-70}), packed,
                    {.accuracy = Accuracy::relaxed, .plan = plan}, &y);
    EXPECT_EQ(y, Values(450, 0x1p-140));
  }
}

class Bf16Pairs : public testing::Test {
 protected:
  void SetUp() override {
    if (on_pairs.empty()) GTEST_SKIP() << "no kernel multiplies pairs";
  }

  const std::vector<const Kernel*> on_pairs = kernels_in_lanes(true);
  const std::string on_fmas = kernels_in_lanes(false).front()->name();
};

TEST_F(Bf16Pairs, HaveTheBitsOfFmas) {
  Dice dice(1);
  for (int round = 0; round < 60; ++round) {
    const Index m = dice.between(1, 60);
    const Index n = dice.between(1, 150);
    const Index k = dice.between(1, 600);
    const auto [a, b] = near_subnormals(dice, round, m, n, k);
    const Guarded x = in_either_order(dice, {m, k}, a);
    const Guarded w = in_either_order(dice, {n, k}, b);
    const std::string expected = bytes_of_linear(x, w, false, {.plan = on_fmas});
    for (const Kernel* kernel : on_pairs) {
      const bool blocked = kernel->family() == "blocked";
      if (!blocked && x.view().strides[1] != 1) continue;
      const std::string plan = concat(kernel->name(), ",swap=0,tn=", dice.among({64, 96, 160}),
                                      ",split=", dice.between(0, 1), ",kc=", dice.among({256, 512}),
                                      blocked ? ",mc=16" : "");
      for (const bool packed : {false, true})
        EXPECT_TRUE(bytes_of_linear(x, w, packed, {.plan = plan}) == expected)
            << round << ' ' << plan << ' ' << packed;
    }
  }
}

TEST_F(Bf16Pairs, PackingNotesTheLeastExponentOfAllButZeros) {
  const cpu::PairPacking& packing =
      *on_pairs.front()->micro_kernel(parse_problem("matmul:bf16:64"))->pair_packing;
  std::vector<float> words(Index{48} * 48);
  for (const DType type : {bf16, f32}) {
    for (const auto& [value, exponent] : {std::pair(0.0, 255),
                                          {-0.0, 255},
                                          {-1.0, 127},
                                          {0x1.fep-100, 27},
                                          {0x1p-126, 1},
                                          {0x1p-127, 0}}) {
      for (Index place = 0; place < Index{35} * 35; place += 51) {
        Values values(Index{35} * 35, value == 0 ? 0 : 8);
        values[place] = value;
        const Guarded x(type, {35, 35}, values);
        const void* data = x.view().data;
        EXPECT_EQ(packing[type].rows({data, 35, 1}, 35, 35, {words.data(), 48}), exponent);
        EXPECT_EQ(packing[type].panels({data, 35, 1}, 35, 35, {words.data(), 48, 0, 48}), exponent);
        EXPECT_EQ(packing[type].panels({data, 1, 35}, 35, 35, {words.data(), 48, 0, 48}), exponent);
      }
    }
  }
  EXPECT_FALSE(cpu::may_be_subnormal(127 - 56, 127 - 56));
  EXPECT_TRUE(cpu::may_be_subnormal(127 - 57, 127 - 56));
}

/// The FMA kernel does not round activations, so this also shows that it was not taken.
TEST_F(Bf16Pairs, RoundRelaxedActivationsBesideZerosAndSmallWeights) {
  Dice dice(1);
  const Guarded x(f32, {21, 301}, {301, 1}, Placement::ends_at_guard, 1);
  const Guarded rounded(bf16, {21, 301}, x.values());
  Values weights = spread(dice, Index{100} * 301, -60, 0);
  std::fill_n(weights.begin(), 64 * 301, 0);
  const Guarded w(bf16, {100, 301}, weights);
  const std::string expected = bytes_of_linear(rounded, w, true, {.plan = on_fmas});
  EXPECT_FALSE(bytes_of_linear(x, w, true, {.plan = on_fmas}) == expected);
  for (const Kernel* kernel : on_pairs) {
    const std::string plan = kernel->name();
    for (const bool packed : {false, true}) {
      EXPECT_TRUE(bytes_of_linear(x, w, packed, {.accuracy = Accuracy::relaxed, .plan = plan}) ==
                  expected)
          << plan;
      expect_refusal([&] { bytes_of_linear(x, w, packed, {.plan = plan}); },
                     {"may not be rounded"});
    }
  }
}

TEST_F(Bf16Pairs, RelaxedIsWithinItsBoundInAnyLayout) {
  for (const Kernel* kernel : on_pairs) {
    const std::string plan = kernel->name();
    for (const char* rest :
         {"17x50x301", "33x70x1100:unpacked", "5x20x33:y=bf16", "40x49x257:tnn:unpacked"}) {
      const std::string word = concat("linear:bf16:", rest, ":relaxed");
      if (kernel->family() == "blocked" || applies(word, plan))
        expect_right(word, {.options = {.plan = plan}, .bias = f32});
    }
  }
}

TEST_F(Bf16Pairs, LeaveActivationsThatBf16CannotHold) {
  for (const Kernel* kernel : on_pairs) {
    const std::string plan = kernel->name();
    for (const auto& [x, w] : {std::pair(0x1.ffp127, 0.25), {0x1p-149, 0x1p100}}) {
      Values y;
      bytes_of_linear(Guarded(f32, {1, 1}, {x}), Guarded(bf16, {1, 1}, {w}), true,
                      {.accuracy = Accuracy::relaxed, .plan = plan}, &y);
      EXPECT_EQ(y, Values{x * w}) << plan;
    }
  }
}

TEST_F(Bf16Pairs, AreChosenWhereTheirInstructionIsFast) {
  if (has_matrix_unit()) GTEST_SKIP();
  const bool fast = cpu::cpu_model().cost.bf16_dot < 2;
  for (const char* word : {"matmul:bf16:256", "matmul:bf16:4096", "matmul:bf16:192x3584x3584:nt",
                           "matmul:bf16:24x3584x3584:nt", "linear:bf16:64x4096x4096:x=bf16",
                           "linear:bf16:512x4096x4096:relaxed"}) {
    const Plan plan = choose_plan(parse_problem(word), 2);
    EXPECT_EQ(std::ranges::count(on_pairs, plan.kernel) == 1, fast)
        << word << ' ' << to_string(plan);
  }
}

}  // namespace
}  // namespace cliffless::test
