#include <thread>

#include "core/problem_text.hpp"
#include "plan/planner.hpp"
#include "plan/table.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

TEST(SameBits, OnAnyNumberOfThreads) {
  for (const char* word :
       {"matmul:f32:1x1x100000", "matmul:f32:8x8x65536", "matmul:f32:257x129x1031",
        "matmul:bf16:3x700x1100:c=f32", "matmul:f64:5x90x2100:nt", "matmul:f32:9x20x600:batch=5",
        "matmul:c64:70x50x300:conj=a", "matmul:c128:2x3x9000", "matmul:c64:1x300x1100"}) {
    Call call{.options = {.threads = 1}, .alpha = 0.7, .beta = 0.3, .most_terms = 1 << 20};
    const std::string expected = expect_right(word, call);
    for (const int threads : {2, 3, 8}) {
      call.options.threads = threads;
      EXPECT_TRUE(expect_right(word, call) == expected) << word << " on " << threads;
    }
  }
}

TEST(SameBits, FromEveryPlanWithOneOrderOfSummation) {
  for (const char* word :
       {"matmul:f32:14x50x1300", "matmul:f64:9x21x1100:nt", "matmul:bf16:5x70x1100:c=f32",
        "matmul:c64:7x27x600:conj=b", "matmul:c128:9x5x1100:nt", "linear:f16:8x70x600",
        "linear:bf16:13x70x601", "linear:bf16:13x70x601:x=bf16", "linear:q4_k:5x70x768",
        "linear:q5_0:3x40x544:unpacked"}) {
    const Problem problem = parse_problem(word);
    std::map<std::pair<std::string_view, bool>, std::string> by_order;
    for (const Record& record : kernel_table()) {
      if (!record.preferred || !record.kernel->serves(problem) ||
          record.kernel->unsupported(problem) != nullptr)
        continue;
      record.kernel->candidates(problem, 2, [&](const Plan& plan) {
        if (plan.kernel->refusal(problem, plan) != nullptr) return;
        const std::string text = to_string(plan);
        const std::string bytes = expect_right(word, {.options = {.plan = text},
                                                      .alpha = problem.name() == "linear" ? 1 : 0.7,
                                                      .beta = problem.name() == "linear" ? 0 : 0.3,
                                                      .most_terms = 1});
        EXPECT_TRUE(
            by_order
                .emplace(std::pair(plan.kernel->order(), plan.kernel->mirrors(problem, plan)),
                         bytes)
                .first->second == bytes)
            << word << ' ' << text;
      });
    }
    EXPECT_FALSE(by_order.empty());
  }
}

TEST(SameBits, OnAnyNumberOfThreadsInAForcedKernel) {
  for (const char* word :
       {"matmul:c128:36x379x19:nt", "matmul:c64:300x40x30:nt", "matmul:c64:33x70x600"}) {
    for (const std::string& kernel : kernels_for(word)) {
      Call call{.options = {.threads = 1, .plan = kernel}, .alpha = {0.3, 0.7}, .most_terms = 1};
      const std::string expected = expect_right(word, call);
      for (const int threads : {2, 7}) {
        const std::string exactly = concat(kernel, ",threads=", threads);
        for (const std::string& plan : {kernel, exactly}) {
          call.options = {.threads = threads, .plan = plan};
          EXPECT_TRUE(expect_right(word, call) == expected)
              << word << ' ' << plan << ' ' << threads;
        }
      }
    }
  }
}

TEST(SameBits, WhenASplitAlongKTakesSeveralWaves) {
  const std::string word = "matmul:f64:1x40000x3400:sb=1x1:c=f32";
  Call call{.options = {.plan = "stream,swap=0,split=0"},
            .alpha = 0.7,
            .beta = 0.3,
            .most_terms = 1 << 18};
  const std::string expected = expect_right(word, call);
  call.options.plan = "stream,swap=0,split=3,threads=2";
  EXPECT_TRUE(expect_right(word, call) == expected);
}

TEST(SameBits, ForARowOfPackedLinearInAnyBatch) {
  constexpr Index kN = 101;
  constexpr Index kK = 1280;
  const Tensor bias(DType::f32, {kN}, 1);
  const Tensor row(DType::f32, {kK}, 2);
  for (const DType type : {DType::f32, DType::bf16, DType::f16, DType::q4_k, DType::q6_k}) {
    const PackedMatrix w = pack(Tensor(type, {kN, kK}, 3).view());
    std::vector<float> alone(kN);
    linear(row.view(), w, MutableView(alone.data(), {kN}), bias.view());
    for (const Index batch : {1, 2, 3, 8, 9, 64}) {
      for (const Index place : {Index{0}, batch - 1}) {
        const Tensor x(DType::f32, {batch, kK}, 4);
        std::copy_n(static_cast<float*>(row.data(0)), kK,
                    static_cast<float*>(x.data(0)) + place * kK);
        std::vector<float> y(batch * kN);
        linear(x.view(), w, MutableView(y.data(), {batch, kN}), bias.view());
        EXPECT_TRUE(std::equal(alone.begin(), alone.end(), y.begin() + place * kN))
            << type << ' ' << batch;
      }
    }
  }
}

}  // namespace
}  // namespace cliffless::test
