#include "plan/planner.hpp"

#include "core/problem_text.hpp"
#include "cpu/costs.hpp"
#include "cpu/targets.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

TEST(ProblemWords, PrintAsTheyWereWritten) {
  for (const char* word :
       {"matmul:f32:1024x1024x1024", "matmul:bf16:3x4x5:nt:c=f32", "matmul:f64:3x4x5:tnt:lda=9",
        "matmul:f16:3x4x5:batch=7:relaxed", "matmul:f32:3x4x5:sa=-5x-1:sc=8x2",
        "matmul:f32:3x4x5:batch=2x6:sa=15x0x5x1", "linear:bf16:1x4096x4096",
        "linear:f16:2x3x4:nt:x=bf16:unpacked", "matmul:f32:1x1x9"}) {
    EXPECT_EQ(to_string(parse_problem(word)), word);
  }
}

TEST(ProblemWords, ReplayAnyProblem) {
  Dice dice(1);
  for (int round = 0; round < 2000; ++round) {
    ProductProblem p;
    for (Index* size : {&p.m, &p.n, &p.k}) *size = dice.between(1, 4);
    for (Index rank = dice.between(0, 2); rank > 0; --rank) p.batch.push_back(dice.between(1, 3));
    for (Operand* x : {&p.a, &p.b, &p.c}) {
      *x = {kRealDTypes[dice.between(0, 3)],
            dice.between(-2, 5),
            dice.between(-2, 5),
            {dice.between(0, 9), dice.between(0, 9)}};
      std::fill(x->batch_strides.begin() + p.batch.size(), x->batch_strides.end(), 0);
    }
    simplify(p);
    ASSERT_TRUE(ProductProblem::parse(p.word()) == p) << to_string(p);
  }
}

TEST(ProblemWords, SayWhatIsWrong) {
  for (const auto& [word, cause] :
       std::map<std::string, std::string>{{"gemm:f32:4", "write matmul"},
                                          {"matmul:i8:4", "'i8'"},
                                          {"matmul:f32:4x4", "MxNxK"},
                                          {"matmul:f32:4x0x4", "'0'"},
                                          {"matmul:f32:4:fast", "'fast'"},
                                          {"matmul:f32:4:lda=3", "at least 4"},
                                          {"matmul:f32:4:sa=1", "2 strides"},
                                          {"matmul:f32:99999999", "2^40"},
                                          {"linear:f64:4", "unpacked"}}) {
    expect_refusal([&text = word] { parse_problem(text); }, {word, cause});
  }
}

TEST(Planner, PrintsPlansThatForceThemselves) {
  for (const char* word : {"matmul:f32:1000", "matmul:bf16:2x4096x4096",
                           "matmul:f32:1x4096x4096:nt", "matmul:f32:50", "linear:f16:9x999x999"}) {
    const Problem problem = parse_problem(word);
    const Plan plan = choose_plan(problem, 6);
    EXPECT_TRUE(choose_plan(problem, 1, to_string(plan)) == plan) << to_string(plan);
  }
}

TEST(Planner, SharesOutWhatIsWorthSharing) {
  const auto threads = [](const char* word) { return choose_plan(parse_problem(word), 8).threads; };
  EXPECT_EQ(threads("matmul:f32:10"), 1);
  for (const char* word : {"matmul:f32:1024", "matmul:f32:32x32x262144", "matmul:f32:1x1x10000000",
                           "matmul:f32:8:batch=10000", "matmul:f16:1x4096x4096",
                           "softmax:f32:1000000", "convert:f32:bf16:539141"}) {
    EXPECT_EQ(threads(word), 8) << word;
  }
  EXPECT_EQ(to_string(choose_plan(parse_problem("matmul:f32:8x4x262144:nt"), 64)).find("split=0"),
            std::string::npos);
}

TEST(Planner, FillsWholeVectorsInALongMatvec) {
  if (cpu::best_target().lanes() < 8) GTEST_SKIP() << "a vector holds at most two f64";
  for (const char* type : {"f32", "f64"}) {
    for (const char* size : {"1000x1x1000", "1500x1x1500", "100000x1x64", "6000x1x6000"}) {
      const Plan plan = choose_plan(parse_problem(concat("matmul:", type, ':', size)), 2);
      EXPECT_EQ(plan.kernel->family(), "dot") << type << ' ' << size;
    }
  }
}

TEST(Planner, ExpectsToWaitForEfficiencyCoresOnlyIfItUsesThem) {
  const cpu::CpuModel& model = cpu::cpu_model();
  const Topology even{.cpus = 14, .cores = 14, .fast_cores = 14, .nodes = {0}};
  const Topology hybrid{.cpus = 20, .cores = 14, .fast_cores = 6, .nodes = {0}};
  EXPECT_EQ(cpu::idle_share(model, hybrid, 6), cpu::idle_share(model, even, 28));
  EXPECT_GT(cpu::idle_share(model, hybrid, 7), cpu::idle_share(model, even, 7));
}

TEST(Planner, HasAPlanForAnySizeInOneOrderOfSummation) {
  Dice dice(1);
  for (int round = 0; round < 400; ++round) {
    std::string word = concat("matmul:", kRealDTypes[dice.between(0, 3)]);
    for (const char separator : {':', 'x', 'x'})
      word += concat(separator, dice.between(1, Index{1} << dice.between(0, 20)));
    const Problem problem = parse_problem(word + dice.among({":nn", ":nt", ":tn", ":ttt"}));
    const Plan serial = choose_plan(problem, 1);
    const Plan parallel = choose_plan(problem, dice.among({2, 7, 64, 1024}));
    EXPECT_EQ(parallel.kernel->refusal(problem, parallel), nullptr) << word;
    EXPECT_EQ(parallel.kernel->order(), serial.kernel->order()) << word;
  }
}

TEST(Planner, RemembersEachProblemsOwnPlan) {
  for (int round = 0; round < 2; ++round) {
    for (Index m = 1; m < 100; ++m) {
      const Problem problem =
          parse_problem(concat("matmul:f32:", m, "x2600x2600", round == 0 ? "" : ":nt"));
      for (const char* forced : {"", "tiled", ""}) {
        EXPECT_TRUE(cached_plan(problem, 2, forced) == choose_plan(problem, 2, forced));
      }
    }
  }
}

TEST(Planner, LendsAShortProblemOnlyAPlanWithItsOwnBits) {
  int borrowed = 0;
  for (const char* layout : {":nn:batch=8", ":nt:batch=8", ":tn"}) {
    for (Index length = 1; length <= 300; ++length) {
      for (const std::string& shape :
           {concat("1x64x", length), concat("3x", length, "x64"), concat(length, "x40x100")}) {
        const Problem problem = parse_problem(concat("matmul:f32:", shape, layout));
        const Plan plan = cached_plan(problem, 2, "");
        const Plan own = choose_plan(problem, 2);
        ASSERT_EQ(plan.kernel->refusal(problem, plan), nullptr) << to_string(problem);
        ASSERT_TRUE(may_replace(problem, plan, own)) << to_string(problem);
        borrowed += plan == own ? 0 : 1;
      }
    }
  }
  EXPECT_GT(borrowed, 0);
}

TEST(Planner, GivesAShapeThatStaysItsOwnPlan) {
  for (Index m = 20; m < 60; ++m) {
    const Problem problem = parse_problem(concat("matmul:f32:", m, "x100x100"));
    for (int call = 0; call < 64; ++call) cached_plan(problem, 2, "");
    EXPECT_TRUE(cached_plan(problem, 2, "") == choose_plan(problem, 2)) << m;
  }
}

}  // namespace
}  // namespace cliffless::test
