// Small and thin products on the CPU, whose short cuts must keep the bits of the long way.
#include "cpu/dense/small.hpp"

#include "core/problem_text.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

class ShortCuts : public ::testing::Test {
  void SetUp() override {
    if (on_device()) GTEST_SKIP() << "they are the CPU's";
  }
};

TEST_F(ShortCuts, SkipThePlannerForSmallProducts) {
  Dice dice(1);
  std::map<std::string_view, int> taken;
  for (int round = 0; round < 600; ++round) {
    const auto size = [&] { return dice.between(1, Index{1} << dice.between(0, 7)); };
    std::string word = concat("matmul:", dice.among({"f32", "f64", "c64", "c128"}));
    for (const char separator : {':', 'x', 'x'}) word += concat(separator, size());
    word += dice.among({":nn", ":nt", ":nt", ":tn"});
    word += dice.among({"", "", ":lda=131:ldb=133:ldc=137"});
    const auto problem = ProductProblem::parse(word);
    const cpu::Family* family = cpu::small_family(problem);
    if (family == nullptr) continue;
    ++taken[family->name];
    Call call{.alpha = dice.among({1.0, 0.7}),
              .beta = dice.among({0.0, 0.3}),
              .placement = static_cast<Placement>(round % 3)};
    const std::string expected = expect_right(word, call);
    const std::string plan = family == &cpu::kComplexDot
                                 ? concat("cdot,swap=", problem.m <= problem.n ? 1 : 0)
                             : family == &cpu::kDot ? "dot,copy_a=1"
                                                    : "blocked";
    call.options.plan = plan;
    EXPECT_TRUE(expect_right(word, call) == expected) << word << ' ' << plan;
  }
  for (const char* family : {"direct", "tiled", "dot", "cdot"})
    EXPECT_GT(taken[family], 5) << family;
}

TEST_F(ShortCuts, CallTheKernelForASmallDotProduct) {
  for (const char* type : {"f32", "f64", "c64", "c128"}) {
    for (const Index k : {49, 300, 1024, 4095}) {
      const std::string word = concat("matmul:", type, ":1x1x", k);
      Call call{.alpha = 0.7, .beta = k % 2 == 0 ? 0 : 0.3};
      const std::string expected = expect_right(word, call);
      call.options.plan = type[0] == 'c' ? "cdot,swap=1" : "dot,copy_a=1";
      EXPECT_TRUE(expect_right(word, call) == expected) << word;
    }
  }
  std::vector<float> x(101, 2);
  const View vector(x.data(), {100});
  matmul(vector, vector, {&x[100], Dims{}});
  EXPECT_EQ(x[100], 400);
  expect_refusal([&] { matmul(vector, vector, {&x[99], Dims{}}); }, {"overlap"});
  expect_refusal([&] { matmul(vector, vector, {&x[100], {1}}); }, {"shape"});
}

TEST_F(ShortCuts, ReadTwoColumnsInPlace) {
  for (const char* word : {"matmul:f32:2x1x1301:tn", "matmul:f64:1x2x1301"}) {
    EXPECT_EQ(cpu::small_family(parse_problem(word)), &cpu::kDot) << word;
    EXPECT_TRUE(expect_right(word) == expect_right(word, {.options = {.plan = "dot,copy_a=1"}}))
        << word;
  }
}

TEST_F(ShortCuts, RefuseAnOutputOverAColumnMajorInput) {
  std::vector<float> a(40);
  std::vector<float> b(80);
  expect_refusal(
      [&] {
        matmul({a.data(), {1, 40}}, {b.data(), {40, 2}, {1, 40}}, {b.data() + 78, {1, 2}});
      },
      {"overlap"});
}

TEST_F(ShortCuts, GiveARaggedEdgeALaneForEachRow) {
  Dice dice(2);
  for (const Index n : {1, 2, 3, 4, 17, 18, 19, 20, 33, 35}) {
    for (const Index k : {8, 11, 257, 518}) {
      const Index m = dice.between(8, 70);
      const std::string word =
          concat("matmul:f32:", m, 'x', n, 'x', k, dice.among({"", ":batch=2"}));
      Call call{.options = {.plan = "blocked"},
                .alpha = 0.7,
                .beta = dice.among({0.0, 0.3}),
                .placement = dice.among({Placement::ends_at_guard, Placement::starts_at_guard})};
      const std::string expected = expect_right(word, call);
      for (const char* plan : {"direct,swap=0", "tiled,swap=0,copy_b=1,prefetch=0"}) {
        call.options.plan = plan;
        EXPECT_TRUE(expect_right(word, call) == expected) << word << ' ' << plan;
      }
    }
  }
}

TEST_F(ShortCuts, SumALoneDotProductAsItsChunksAreSummedApart) {
  for (const char* type : {"f32", "f64", "bf16", "c64", "c128"}) {
    const bool complex = type[0] == 'c';
    const std::string kernel = complex ? "cdot,swap=0" : "dot";
    for (const Index k : {1024, 2047, 3100, 270'001}) {
      const std::string word =
          concat("matmul:", type, ":1x1x", k, complex && k > 3000 ? ":conj=a" : "");
      const std::string whole = kernel + ",kc=1048576,split=0,threads=1";
      Call call{
          .options = {.plan = whole}, .alpha = {0.7, complex && k % 2 != 0 ? 0.2 : 0}, .beta = 0.3};
      const std::string expected = expect_right(word, call);
      for (const Index split : {1, 2, 300}) {
        const std::string plan = concat(kernel, ",split=", split, ",threads=2");
        call.options.plan = plan;
        EXPECT_TRUE(expect_right(word, call) == expected) << word << ' ' << plan;
      }
    }
  }
}

}  // namespace
}  // namespace cliffless::test
