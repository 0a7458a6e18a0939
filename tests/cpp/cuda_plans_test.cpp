// The plans for the emulation's devices, which describe themselves as the real ones do.
#include "api/run.hpp"
#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "gpu/device.hpp"
#include "gpu/program.hpp"
#include "plan/planner.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

enum Card { kH100, kT4, kA100, kGtx1650 };

Problem problem_on(int card, const std::string& word) {
  return parse_problem(word, {Device::Kind::cuda, card});
}

TEST(CudaPlans, FollowFromTheCard) {
  if (!on_emulated_cuda()) GTEST_SKIP();
  for (const auto& [card, word, family] : std::vector<std::tuple<Card, std::string, std::string>>{
           {kH100, "linear:q4_0:1x8192x28672", "qwarp"},
           {kH100, "linear:q4_k:1x4096x4096:relaxed", "qwarp"},
           {kH100, "linear:q4_0:32x8192x8192:x=f16", "qmma"},
           {kH100, "linear:q4_k:128x4096x4096:x=f16:relaxed", "qmma"},
           {kH100, "linear:q4_0:4096x4096x4096:relaxed", "staged"},
           {kH100, "linear:q4_0:512x4096x4096", "qmma"},
           {kH100, "linear:q4_0:4096x4096x4096:x=bf16", "qmma"},
           {kH100, "linear:bf16:2048x4096x4096", "split"},
           {kH100, "attention:f16:32x1x8192x128:groups=8", "decode"},
           {kH100, "attention:f16:32x2048x2048x128:groups=8:causal", "prefill"},
           {kH100, "linear:f32:1x4096x4096", "dot"},
           {kH100, "matmul:f32:1x4096x4096", "direct"},
           {kH100, "linear:bf16:8x4096x4096:x=bf16:y=bf16", "mma"},
           {kH100, "matmul:f16:16x4096x4096", "mma"},
           {kH100, "matmul:bf16:256x4096x4096", "cublaslt"},
           {kH100, "matmul:f32:4096", "cublaslt"},
           {kH100, "matmul:c128:2048", "cublaslt"},
           {kH100, "matmul:bf16:4097", "staged"},
           {kH100, "softmax:bf16:4096x32768", "along"},
           {kH100, "convert:f32:bf16:4096x4096:t", "transpose"},
           {kH100, "convert:f32:bf16:4096x4096", "runs"},
           {kT4, "matmul:f16:8192x4096x4096", "cublaslt"},
           {kT4, "matmul:bf16:8192x4096x4096", "scaled"},
           {kT4, "linear:bf16:1x4096x4096:x=bf16:y=bf16", "dot"},
           {kGtx1650, "matmul:bf16:64x4096x4096", "tiles"}}) {
    EXPECT_EQ(modelled_plan(problem_on(card, word), 1).kernel->family(), family)
        << card << ' ' << word;
  }
}

/// With NVIDIA's own NVRTC and CLIFFLESS_VERBOSE. The calls go into a graph that is never run.
class Nvrtc : public testing::TestWithParam<Card> {
 protected:
  void SetUp() override {
    if (!on_emulated_cuda()) GTEST_SKIP();
  }

  static std::string log_of(FunctionRef<void(gpu::Stream&)> calls) {
    testing::internal::CaptureStderr();
    EXPECT_NO_THROW(gpu::backend(Device::Kind::cuda).record(GetParam(), [&](const Queue& queue) {
      calls(*gpu::open_stream({Device::Kind::cuda, GetParam()}, queue));
    }));
    return testing::internal::GetCapturedStderr();
  }

  /// Returns whether the plan applies.
  static bool expect_no_spill(const std::string& word, const std::string& plan) {
    const Problem problem = problem_on(GetParam(), word);
    try {
      choose_plan(problem, 1, plan);
    } catch (const std::invalid_argument&) {
      return false;
    }
    alignas(256) static char nothing;
    OperandViews views = problem.views();
    for (View& view : views.inputs) view.data = &nothing;
    views.output.data = &nothing;
    const Arguments arguments =
        problem.visit([&](const auto& p) { return Arguments(p.arguments_for(views)); });
    const std::string log = log_of([&](gpu::Stream& stream) {
      run_problem(problem, arguments, plan, {nullptr, &stream}, 1);
    });
    EXPECT_EQ(log.find("warning"), std::string::npos) << log;
    return true;
  }
};

TEST_P(Nvrtc, ReportsASpill) {
  const std::string log = log_of([](gpu::Stream& stream) {
    stream.launch({"spills",
                   R"(#include "vectors.cl"
                     KERNEL {
                       float kept[96];
                       UNROLL for (int i = 0; i < 96; ++i) kept[i] = ((volatile float*)a_memory)[i];
                       UNROLL for (int i = 0; i < 96; ++i) ((volatile float*)c_memory)[i] = kept[i];
                     })",
                   {{{"WIDE", 0}, {"PARTS", 1}, {"W", 1}}},
                   1024},
                  {.groups = 1});
  });
  EXPECT_NE(log.find("warning"), std::string::npos) << log;
  EXPECT_NE(log.find("spilled"), std::string::npos) << log;
}

TEST_P(Nvrtc, CompilesTheUsualPlansWithNoSpill) {
  for (const auto& [word, plan] : std::vector<std::pair<std::string, std::string>>{
           {"matmul:f32:4096", "tiles"},
           {"matmul:bf16:4096:nt", "tiles"},
           {"matmul:c128:1024", "tiles"},
           {"matmul:f32:1x4096x4096", "direct"},
           {"matmul:c64:4x4096x4096", "direct"},
           {"linear:bf16:1x4096x4096:x=bf16:y=bf16", "dot"},
           {"linear:f32:8x4096x4096", "dot"},
           {"matmul:f16:16x4096x4096", "mma"},
           {"matmul:f16:32x4096x4096:nt", "mma"},
           {"linear:q4_0:1x8192x28672", "qwarp"},
           {"linear:q4_k:1x8192x28672:relaxed", "qwarp"},
           {"linear:q8_0:4x4096x4096:relaxed", "qwarp"},
           {"linear:iq1_m:1x4096x4096:relaxed", "qwarp"},
           {"linear:fp8:1x4096x4096:relaxed", "qwarp"},
           {"linear:q4_k:16x4096x4096:relaxed:x=f16", "mma"},
           {"linear:q6_k:512x4096x4096:x=bf16:y=bf16", "staged"},
           {"linear:q4_0:16x4096x4096:x=f16", "qmma"},
           {"linear:q4_k:512x4096x4096:x=f16", "qmma"},
           {"matmul:f16:16x4096x4097:nt", "mma"},
           {"softmax:bf16:512x50257", "along"},
           {"attention:f16:32x1x8192x128:groups=8", "decode"},
           {"attention:f16:32x2048x2048x128:groups=8:causal", "prefill"},
           {"matmul:bf16:8192x4096x4096", "scaled"},
           {"convert:f32:bf16:268435456", "runs"},
           {"convert:f32:f16:4096x4096:t", "transpose"},
           {"softmax:bf16:102400x100", "along"},
           {"softmax:bf16:4096x32768", "along"},
           {"log_softmax:f32:4096x4096:axis=0", "across"}})
    EXPECT_TRUE(expect_no_spill(word, plan)) << word;
  for (const auto& [word, plan] : std::map<std::string, std::string>{
           {"linear:q8_0:512x4096x4096", "qmma"}, {"linear:f16:512x4096x4096", "split"}})
    EXPECT_EQ(expect_no_spill(word, plan), GetParam() != kT4) << word;
}

/// It takes minutes: --gtest_also_run_disabled_tests.
TEST_P(Nvrtc, DISABLED_CompilesEveryTypesUsualPlansWithNoSpill) {
  for (int format = 0; format < kQuantFormats; ++format) {
    for (const char* rest :
         {":1x8192x8192", ":2x4096x4096", ":4x4096x4096", ":1x4096x4096:unpacked",
          ":1x8192x8192:relaxed", ":4x4096x4096:relaxed", ":8x4096x4096:relaxed:x=f16",
          ":32x4096x4096:relaxed:x=f16", ":512x4096x4096", ":512x4096x4096:x=bf16"})
      expect_no_spill(
          concat("linear:", static_cast<DType>(static_cast<int>(DType::q4_0) + format), rest), "");
  }
  for (const std::string type : {"f32", "f64", "bf16", "c64"}) {
    for (const char* rest :
         {":1x4096x4096", ":1x4096x4096:nt", ":8x4096x4096", ":8x4096x4096:nt", ":32:batch=1000"})
      expect_no_spill("matmul:" + type + rest, "");
    expect_no_spill("matmul:" + type + ":4096", "tiles");
    for (const char* rest :
         {":9999x10", ":999x1000", ":99x16384", ":99x151936", ":999x999:axis=0"}) {
      for (const char* op : {"softmax:", "log_softmax:"}) {
        if (type != "c64") expect_no_spill(op + type + rest, "");
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cards, Nvrtc, testing::Values(kT4, kA100, kH100));

}  // namespace
}  // namespace cliffless::test
