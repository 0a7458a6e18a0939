#include <cmath>

#include "core/problem_text.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

using namespace std::complex_literals;
using Values = std::vector<double>;

class ComplexKernel : public testing::TestWithParam<std::string> {
 protected:
  std::string word(const std::string& rest) const {
    return concat("matmul:", rest, GetParam() == "3m" ? ":relaxed" : "");
  }
  void check(const std::string& rest, Call call = {}, const std::string& parameters = "") {
    const std::string plan =
        GetParam() + (GetParam() == "tiles" ? ",rm=4,nv=1,gx=4,gy=4" : for_cpu(parameters));
    if (!applies(word(rest), plan)) return;
    call.options.plan = plan;
    expect_right(word(rest), call);
    ++ran_;
  }
  Options options() {
    ++ran_;
    return tested({GetParam() == "3m" ? Accuracy::relaxed : Accuracy::strict, 0, GetParam()});
  }

  void TearDown() override { EXPECT_GT(ran_, 0); }

 private:
  int ran_ = 0;
};

TEST_P(ComplexKernel, TouchesNothingBeyondAnyOperand) {
  for (Index m = 1; m <= 17; ++m) {
    for (Index n = m % 2 + 1; n <= 26; n += 2) {
      const auto placement = static_cast<Placement>((m + n / 2) % 3);
      for (const char* type : {"c64:", "c128:"})
        check(concat(type, m, 'x', n, 'x', (m + n) % 17 + 1, n % 3 == 0 ? ":ttt" : ":nn"),
              {.beta = static_cast<double>(m % 3), .placement = placement});
    }
  }
}

TEST_P(ComplexKernel, WithEveryConjugationLayoutAndFactor) {
  for (const char* layout : {":nnn", ":ntn", ":tnn", ":ttn", ":nnt", ":ntt", ":tnt", ":ttt"}) {
    for (const char* conjugation : {"", ":conj=a", ":conj=b", ":conj=ab"}) {
      check(concat("c64:9x13x11", layout, conjugation), {.alpha = 0.7 - 0.9i, .beta = 1.3 - 1.1i});
      check(concat("c128:5x7x6", layout, conjugation), {.alpha = -2, .beta = 1i});
    }
  }
}

TEST_P(ComplexKernel, AtEveryChunkEdge) {
  for (const Index k : {127, 128, 129, 257, 511, 513, 1100}) {
    check(concat("c64:5x14x", k), {.alpha = 1i, .beta = 0.25});
    check(concat("c128:18x3x", k, ":tt"), {.beta = 1i});
    check(concat("c64:3x9x", k, ":c=c128"), {.beta = 1i}, ",split=2,threads=2");
    check(concat("c128:3x9x", k), {.beta = 1i}, ",split=1,threads=2");
  }
}

TEST_P(ComplexKernel, InEveryMixOfTypesAndWithAnyStrides) {
  for (const char* a : {"c64", "c128", "f32", "f64", "bf16"}) {
    for (const char* b : {"c64", "c128", "f32", "f16"}) {
      for (const char* c : {"c64", "c128"})
        check(concat(b, ":17x7x9:a=", a, ":c=", c), {.alpha = 0.5i, .beta = -0.5});
    }
  }
  for (const char* strides :
       {"sa=-40x2", "sb=1x-70", "sb=-60x2", "sc=60x-2", "sa=0x1", "batch=3:ldc=30"})
    check(concat("c64:19x21x18:", strides), {.beta = 2i});
}

TEST_P(ComplexKernel, InSmallTilesOnSeveralThreads) {
  Dice dice(1);
  for (int round = 0; round < 25; ++round) {
    const std::string tiles =
        concat(",threads=3,tm=", dice.between(1, 40), ",tn=", dice.between(1, 60));
    check(concat(dice.among({"c64:", "c128:"}), dice.between(1, 70), 'x', dice.between(1, 70), 'x',
                 dice.among({5, 300}), dice.among({":nn", ":tt", ":nt"})),
          {.most_terms = 20'000}, GetParam() == "blocked" ? tiles + ",mc=8,nc=12" : tiles);
  }
}

TEST_P(ComplexKernel, GivesAKnownProductAndNeverReadsCWhenBetaIsZero) {
  for (const DType type : {DType::c64, DType::c128}) {
    const Guarded a(type, {1, 2}, {1, 2, 3, -1});
    const Guarded b(type, {2, 1}, {2, 1, 0, 4});
    const Guarded c(type, {1, 1}, {NAN});
    matmul(a.view(), b.view(), c.view(), options());
    EXPECT_EQ(c.values(), (Values{4, 17}));
    matmul(a.view().conjugated(), b.view(), c.view(), options());
    EXPECT_EQ(c.values(), (Values{0, 9}));
    // The view stands for -9i, and becomes i·(4 + 17i) + (1 + i)·-9i = -8 - 5i.
    matmul(a.view(), b.view(), c.view().conjugated(), 1i, 1.0 + 1i, options());
    EXPECT_EQ(c.values(), (Values{-8, 5}));
  }
}

INSTANTIATE_TEST_SUITE_P(Table, ComplexKernel,
                         testing::ValuesIn(kernels_for("matmul:c64:64:relaxed")),
                         [](const auto& each) { return "k" + each.param; });

TEST(Complex, AnInfinityFollowsTheSchoolbookFormulaWhenStrict) {
  const Guarded a(DType::c64, {2, 1}, {1, INFINITY, 1, 1});
  const Guarded b(DType::c64, {1, 2}, {1, 1, 2, -1});
  const Guarded c(DType::c64, {2, 2}, {0});
  for (const std::string& kernel : kernels_for("matmul:c64:64")) {
    for (const char* swap : {",swap=0", ",swap=1"}) {
      const std::string plan = kernel + for_cpu(swap);
      if (!applies("matmul:c64:2x2x1", plan)) continue;
      matmul(a.view(), b.view(), c.view(), tested({.plan = plan}));
      EXPECT_EQ(c.values(), (Values{-INFINITY, INFINITY, INFINITY, INFINITY, 0, 2, 3, 1})) << plan;
    }
  }
}

TEST(Complex, WithNothingToMultiplyCIsStillScaled) {
  const Guarded a(DType::c128, {2, 1}, {NAN});
  const Guarded b(DType::c128, {1, 1100}, {NAN});
  const Guarded c(DType::c128, {2, 1100}, {1, 2});
  matmul(a.view(), b.view(), c.view(), 0, 1.0 + 1i, tested());
  EXPECT_EQ(c.values(), Guarded(DType::c128, {2, 1100}, {-1, 3}).values());
  c.fill({NAN});
  matmul(View(nullptr, DType::c128, {2, 0}), View(nullptr, DType::c128, {0, 1100}), c.view(), 1i, 0,
         tested());
  EXPECT_EQ(c.values(), Values(4400, 0));
}

TEST(Complex, CrossesEveryCacheBlock) {
  for (const char* word :
       {"matmul:c64:33x24x30:batch=700", "matmul:c64:210x270x140", "matmul:c128:130x1100x20:tt",
        "matmul:c64:1x5000x70", "matmul:c64:4200x1x70"})
    expect_right(word, {.options = {.threads = 3}, .most_terms = 1 << 18});
}

TEST(Complex, ViewsTakeStdComplexAndARealOutputIsRefused) {
  const std::complex<float> x[] = {{0, 2}};
  std::complex<double> z[1];
  float y[] = {7};
  matmul({x, {1, 1}}, {x, {1, 1}}, {z, {1, 1}});
  EXPECT_EQ(z[0], -4.0);
  expect_refusal([&] { matmul({x, {1, 1}}, {x, {1, 1}}, {y, {1, 1}}); }, {"complex", "f32"});
  const double one[] = {1};
  expect_refusal(
      [&] {
        matmul({one, {1, 1}}, {one, {1, 1}}, {y, {1, 1}}, 1i, 0);
      },
      {"alpha", "f32"});
  expect_refusal([&] { linear({x, {1, 1}}, View(x, {1, 1}), {z, {1, 1}}); }, {"c64"});
  EXPECT_EQ(y[0], 7);
}

TEST(Complex, ProblemsCountEightOperationsAndCanBeReplayed) {
  EXPECT_EQ(parse_problem("matmul:c64:2x3x5").flops(), 240);
  for (const char* word :
       {"matmul:c64:2x3x5:nt:conj=b", "matmul:f32:2x3x5:a=c64:c=c128:conj=a:relaxed"})
    EXPECT_EQ(to_string(parse_problem(word)), word);
  expect_refusal([] { parse_problem("matmul:f32:4:conj=a"); }, {"only a complex"});
  expect_refusal([] { parse_problem("matmul:c64:4:c=f32"); }, {"c must be complex"});
  expect_refusal([] { parse_problem("linear:c64:4"); }, {"'c64' is not one of"});
}

}  // namespace
}  // namespace cliffless::test
