#include <cmath>
#include <numeric>

#include "core/dtype.hpp"
#include "tensor_support.hpp"

namespace cliffless::test {
namespace {

using enum DType;
using Values = std::vector<double>;
constexpr double kInf = INFINITY;

Values logits(Dice& dice, double centre, double spread) {
  Values values(1009);
  for (double& value : values)
    value = centre + spread * static_cast<double>(dice.between(-1 << 30, 1 << 30)) * 0x1p-30;
  return values;
}

class SoftmaxKernel : public testing::TestWithParam<std::string> {
 protected:
  Values of_rows(DType type, Index n, const Values& x, MaskedRows masked = MaskedRows::nan,
                 bool log = false) {
    const Guarded in(type, {std::ssize(x) / n, n}, x);
    const Guarded out(type, {std::ssize(x) / n, n}, {7});
    const Options options = tested({.plan = GetParam()});
    log ? log_softmax(in.view(), out.view(), -1, masked, options)
        : softmax(in.view(), out.view(), -1, masked, options);
    return out.values();
  }
};

TEST_P(SoftmaxKernel, IsWithinTheBoundAtEveryEdgeOfAVector) {
  Dice dice(1);
  for (Index n = 1; n <= 83; ++n) {
    for (const DType type : kRealDTypes) {
      const Index m = dice.between(1, 35);
      const Call call{.options = {.plan = GetParam()},
                      .placement = static_cast<Placement>(dice.between(0, 2))};
      const char* op = dice.among({"softmax:", "log_softmax:"});
      expect_right_tensor(concat(op, type, ':', m, 'x', n), call, logits(dice, 0, 9));
      expect_right_tensor(concat(op, type, ':', m, 'x', n, ":axis=0"), call, logits(dice, 0, 9));
    }
  }
}

TEST(LongRows, StartAnywhereInACacheLine) {
  Dice dice(2);
  for (const DType type : kRealDTypes) {
    for (const Placement placement : {Placement::ends_at_guard, Placement::misaligned}) {
      for (const char* shape : {":33x129", ":33x159"})
        expect_right_tensor(concat("softmax:", type, shape), {.placement = placement},
                            logits(dice, 0, 9));
    }
  }
}

TEST_P(SoftmaxKernel, IsWithinTheBoundForAnyScaleOfLogits) {
  Dice dice(1);
  for (const double centre : {0.0, 0.3, 100.0, -255.0, 257.0, -2040.0, 5e4, -1e30}) {
    for (const double spread : {1e-3, 1.0, 12.0, 60.0, 400.0}) {
      for (const char* op : {"softmax:", "log_softmax:"}) {
        for (const char* rest : {"f32:9x2", "f32:9x50", "f32:5x50:relaxed", "f64:9x20", "bf16:9x20",
                                 "f16:9x20", "f16:9x20:y=f32"})
          expect_right_tensor(concat(op, rest), {.options = {.plan = GetParam()}},
                              logits(dice, centre, spread));
      }
    }
  }
}

TEST_P(SoftmaxKernel, TakesAnyAxisStridesAndTypesInAnyPlan) {
  Dice dice(2);
  for (int round = 0; round < 300; ++round) {
    const Dims shape = random_shape(dice);
    std::string word =
        concat(round % 2 == 0 ? "softmax:" : "log_softmax:", kRealDTypes[dice.between(0, 3)], ':',
               joined(shape));
    word += concat(":axis=", dice.between(0, shape.size() - 1));
    word += ":sx=" + random_strides(dice, shape);
    if (dice.one_in(3)) {
      word += ":inplace";
    } else {
      word += concat(":y=", kRealDTypes[dice.between(0, 3)]);
      word += ":sy=" + random_strides(dice, shape);
    }
    const std::string plan =
        GetParam() + for_cpu(concat(",tm=", dice.between(1, 40), ",split=", round % 5 / 4,
                                    ",threads=", 1 + round % 3));
    expect_right_tensor(word, {.options = {.plan = plan}});
  }
}

TEST(OuterAxis, StartsAnywhereInACacheLine) {
  if (on_device()) GTEST_SKIP() << "the plan is the CPU's";
  for (const char* type : {"f32", "bf16"}) {
    for (const Index rows : {257, 260, 279, 288}) {
      const std::string word = concat("softmax:", type, ":9x", rows, ":axis=0:sy=320x1");
      const std::string expected =
          expect_right_tensor(word, {.options = {.plan = "across,tm=288"}});
      for (const char* plan : {"across,tm=32,threads=1", "across,tm=32,threads=3"})
        EXPECT_TRUE(expect_right_tensor(word, {.options = {.plan = plan}}) == expected) << word;
    }
  }
}

TEST_P(SoftmaxKernel, GivesLongRowsTheSameBitsInEveryPlan) {
  const bool along = GetParam() == "along";
  Dice dice(1);
  const Values values = logits(dice, 0, 5);
  for (const char* op : {"softmax:f32:", "log_softmax:bf16:"}) {
    const std::string word = concat(op, along ? "3x65539" : "4099x19:axis=0", ":inplace");
    const std::string expected =
        expect_right_tensor(word, {.options = {.threads = 1, .plan = GetParam()}}, values);
    for (const char* rest :
         {",tm=1,split=1,threads=3", ",tm=2,split=0,threads=2", ",tm=99,split=1"}) {
      const std::string plan = GetParam() + rest;
      EXPECT_TRUE(expect_right_tensor(word, {.options = {.plan = plan}}, values) == expected)
          << plan;
    }
  }
}

TEST_P(SoftmaxKernel, GivesTheSameBitsWhenItCannotKeepAWorkingCopy) {
  const bool along = GetParam() == "along";
  const Tensor x(f32, along ? Dims{4, 480'000} : Dims{7500, 256}, 1);
  std::vector<float> kept(1'920'000);
  std::vector<float> remade(kept.size());
  const auto run = [&](std::vector<float>& y, const std::string& plan) {
    softmax(x.view(), MutableView(y.data(), x.view().shape), along ? 1 : 0, {.plan = plan});
  };
  run(kept, GetParam() + (along ? ",tm=1" : ",tm=32"));
  run(remade, GetParam() + ",tm=256,split=1,threads=2");
  EXPECT_TRUE(kept == remade);
}

TEST_P(SoftmaxKernel, GivesMaskedTermsExactZeros) {
  for (const DType type : kRealDTypes) {
    Values x(4098, -kInf);
    Values expected(4098, 0);
    x[4096] = x[4097] = 0;
    expected[4096] = expected[4097] = 0.5;
    EXPECT_EQ(of_rows(type, 4098, x), expected);
    std::ranges::reverse(x);
    std::ranges::reverse(expected);
    EXPECT_EQ(of_rows(type, 4098, x), expected);
  }
}

TEST_P(SoftmaxKernel, KeepsARowsNansToItself) {
  for (const DType type : kRealDTypes) {
    for (const bool log : {false, true}) {
      for (const MaskedRows masked : {MaskedRows::nan, MaskedRows::zero}) {
        const Values y = of_rows(
            type, 2, {-kInf, -kInf, NAN, 0, 0, NAN, kInf, 0, -kInf, NAN, 3, -kInf}, masked, log);
        for (int i = 0; i < 10; ++i)
          EXPECT_TRUE(i < 2 && masked == MaskedRows::zero ? y[i] == 0 : std::isnan(y[i]))
              << type << i;
        EXPECT_EQ(y[10], log ? 0 : 1);
        EXPECT_EQ(y[11], log ? -kInf : 0);
      }
    }
  }
}

TEST_P(SoftmaxKernel, DoesNotOverflow) {
  const Values y = of_rows(f32, 3, {-1000, -1001, -1002, 1002, 1001, 1000});
  const Values expected = {0.66524096, 0.24472847, 0.09003057};
  for (int i = 0; i < 6; ++i) EXPECT_NEAR(y[i], expected[i % 3], 1e-7);
  EXPECT_EQ(of_rows(f32, 2, {3e38, -3e38}), (Values{1, 0}));
}

TEST_P(SoftmaxKernel, SumsInMoreThan16Bits) {
  EXPECT_EQ(of_rows(bf16, 8192, Values(8192, 0)), Values(8192, 0x1p-13));
  EXPECT_EQ(of_rows(f32, 64, Values(64, 0.3)), Values(64, 0x1p-6));
  EXPECT_NEAR(of_rows(bf16, 2, {0, -40}, MaskedRows::nan, true)[0], -std::exp(-40),
              0x1p-8 * std::exp(-40));
}

INSTANTIATE_TEST_SUITE_P(Table, SoftmaxKernel, testing::ValuesIn(kernels_for("softmax:f32:9")),
                         [](const auto& each) { return each.param; });

TEST(Softmax, SumsToOneOverAMillionTermsOnAnyNumberOfThreads) {
  const Tensor x(f32, {1 << 20}, 1);
  std::vector<float> serial(1 << 20);
  std::vector<float> parallel(1 << 20);
  softmax(x.view(), MutableView(serial.data(), {1 << 20}), 0, tested({.threads = 1}));
  softmax(x.view(), MutableView(parallel.data(), {1 << 20}), 0, tested({.threads = 8}));
  EXPECT_NEAR(std::accumulate(serial.begin(), serial.end(), 0.0), 1, 1e-6);
  EXPECT_TRUE(serial == parallel);
}

TEST(Softmax, TouchesNothingBeyondThreeElements) {
  for (const DType type : kRealDTypes) {
    for (const Placement placement : {Placement::ends_at_guard, Placement::starts_at_guard})
      expect_right_tensor(concat("softmax:", type, ":3"), {.placement = placement});
  }
}

TEST(Softmax, RefusesWhatCannotBeRight) {
  const Guarded x(f32, {2, 4}, {1});
  void* data = x.view().data;
  expect_refusal([&] { softmax(x.view(), x.view(), 2); }, {"softmax", "axis is 2", "(2, 4)"});
  expect_refusal(
      [&] {
        log_softmax(View(data, f8_e5m2, {2, 4}), x.view());
      },
      {"log_softmax", "f8_e5m2"});
  expect_refusal([&] { softmax(x.view(), MutableView(data, f16, {2, 4})); }, {"overlaps x"});
}

}  // namespace
}  // namespace cliffless::test
