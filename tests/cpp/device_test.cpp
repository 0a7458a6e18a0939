// What only devices have. These run on the tested device, beside the suites that the CPU runs too.
#include <unistd.h>

#include <set>

#include "attention_support.hpp"
#include "gpu/families.hpp"
#include "gpu/launch.hpp"
#include "plan/planner.hpp"
#include "plan/table.hpp"
#include "tensor_support.hpp"
#include "tune/search.hpp"

namespace cliffless::test {
namespace {

class OnDevice : public testing::Test {
  void SetUp() override {
    if (!on_device()) GTEST_SKIP();
  }
};

void expect_right_in(const std::string& word, const std::string& plan, Placement placement) {
  Call call{.options = {.plan = plan}, .placement = placement, .most_terms = 100'000};
  if (word.starts_with("attention"))
    return void(AttentionCase(word, placement).expect_right(call.options));
  if (!parse_problem(word).is<ProductProblem>()) return void(expect_right_tensor(word, call));
  word.starts_with("linear") ? void(call.bias = DType::f16) : void(call.beta = 0.5);
  expect_right(word, call);
}

/// Small enough for an interpreter: whole tiles and edges, in each way that an operand can lie.
TEST_F(OnDevice, EveryKernelInItsUsualPlan) {
  for (const char* word : {"matmul:f32:40x72x32",
                           "matmul:f32:33x35x37:tt",
                           "matmul:f32:32x32x16:tnt:batch=2",
                           "matmul:f32:1x64x160",
                           "matmul:f32:3x9x600:nt",
                           "matmul:f32:5x6x7:sa=-20x2:sb=0x3",
                           "matmul:bf16:9x20x24:nt",
                           "matmul:f16:7x9x11:a=f64:c=bf16",
                           "matmul:c64:18x17x19:nt:conj=a",
                           "matmul:c128:5x9x8",
                           "linear:f16:2x11x72",
                           "linear:q4_0:1x37x96",
                           "linear:q4_k:5x33x512",
                           "linear:q6_k:2x6x256:unpacked",
                           "linear:mxfp4:1x5x64:unpacked:x=bf16",
                           "convert:f32:bf16:4099",
                           "convert:f64:f8_e4m3fn:37x41:t:saturate",
                           "convert:f32:f16:64x32:t",
                           "convert:f32:f16:700:inplace",
                           "softmax:f32:9x100",
                           "softmax:bf16:2x9000:inplace",
                           "softmax:f16:9x601:inplace",
                           "log_softmax:f32:5x515:sx=520x1",
                           "attention:f16:4x5x70x24:groups=2:causal:sinks",
                           "attention:f32:2x1x300x40:groups=1:mask=bool",
                           "log_softmax:f64:70x3x11:axis=0"}) {
    for (const std::string& kernel : kernels_for(word))
      expect_right_in(word, kernel, Placement::ends_at_guard);
  }
}

TEST_F(OnDevice, EveryKernelWithAnyValuesOfItsParameters) {
  Dice dice(1);
  for (const char* word :
       {"matmul:f32:37x50x70", "matmul:c64:19x21x40:tt", "matmul:f64:21x18x35:nt",
        "linear:q5_1:6x70x160", "linear:q3_k:3x21x512:unpacked", "convert:f16:f32:45x70:t",
        "attention:f32:4x7x90x36:groups=2:dv=70:causal", "softmax:f32:21x300",
        "log_softmax:f32:40x33:axis=0"}) {
    const Problem problem = parse_problem(word, tested_device());
    for (const Kernel* kernel : preferred_kernels(problem.device())) {
      if (!kernel->serves(problem) || kernel->unsupported(problem) != nullptr) continue;
      std::array<std::set<Index>, Plan::kMaxParameters> choices;
      kernel->candidates(problem, 1, [&](const Plan& plan) {
        for (std::size_t i = 0; i < choices.size(); ++i) choices[i].insert(plan.values[i]);
      });
      Plan plan{kernel};
      do {
        for (std::size_t i = 0; i < choices.size(); ++i)
          plan.values[i] =
              *std::next(choices[i].begin(), dice.between(0, std::ssize(choices[i]) - 1));
      } while (kernel->refusal(problem, plan) != nullptr);
      expect_right_in(word, to_string(plan), static_cast<Placement>(dice.between(0, 1)));
    }
  }
}

TEST_F(OnDevice, APlanOutsideItsConstraintsIsRefused) {
  for (const auto& [plan, cause] : std::map<std::string, std::string>{
           {"tiles,w=3", "w must be one of 1, 2, 4, 8"},
           {"tiles,w=8,rm=8,nv=4", "too many registers"},
           {on_cuda() ? "tiles,gx=32,gy=32,tk=32,rm=8,nv=2,w=4,local=3"
                      : "registers,mc=528,nc=384,kc=512",
            on_cuda() ? "too little local memory" : "private memory"},
           {"dot,team=256,gy=32", "too few threads"},
           {"direct,threads=2", "no parameter 'threads'"},
           {on_cuda() ? "qwarp" : "qdot", "for quantized weights"}})
    expect_refusal([&text = plan] { expect_right("matmul:f32:9", {.options = {.plan = text}}); },
                   {cause});
}

TEST_F(OnDevice, FailuresNameTheDeviceAndLaterCallsWork) {
  const auto stream = gpu::open_stream(tested_device());
  const auto message_of = [](auto call) -> std::string {
    try {
      call();
    } catch (const DeviceMemoryError& error) {
      return concat("memory: ", error.what());
    } catch (const DeviceError& error) {
      return error.what();
    }
    return "";
  };
  const std::string title = stream->device().title();
  const std::string unbuilt = message_of([&] {
    stream->launch({"broken", "void f() { misspelt(); }"}, {.groups = 1});
  });
  EXPECT_TRUE(unbuilt.starts_with(title + " cannot build broken")) << unbuilt;
  EXPECT_NE(unbuilt.find("misspelt"), std::string::npos) << unbuilt;
  const std::string full = message_of([&] { stream->allocate(Index{1} << 44, nullptr); });
  EXPECT_TRUE(full.starts_with("memory: " + title)) << full;
  const std::string absent = message_of([] { gpu::open_stream({tested_device().kind, 99}); });
  EXPECT_NE(absent.find(title), std::string::npos) << absent;
  expect_right("matmul:f32:40x72x32");
}

/// A device whose compiled kernels take fewer threads than its general limit, as Mali's may.
class Cramped final : public gpu::Stream {
 public:
  const gpu::DeviceInfo& device() const override { return own_->device(); }
  const void* context() const override { return own_->context(); }
  gpu::Home home() const override { return own_->home(); }
  gpu::Handle allocate(Index bytes, const void* initial) override {
    return own_->allocate(bytes, initial);
  }
  void with_workspace(Index bytes, FunctionRef<void(void*)> use) override {
    own_->with_workspace(bytes, use);
  }
  void write(const void* memory, Index offset, std::span<const std::byte> from) override {
    own_->write(memory, offset, from);
  }
  void read(const void* memory, Index offset, std::span<std::byte> to) override {
    own_->read(memory, offset, to);
  }
  void launch(const gpu::Program& program, const gpu::Launch& launch) override {
    if (program.threads > 32) throw gpu::GroupTooLarge("no room", program.threads / 2);
    own_->launch(program, launch);
  }
  void wait() override { own_->wait(); }
  void finish() override { own_->finish(); }

 private:
  std::unique_ptr<gpu::Stream> own_ = gpu::open_stream(tested_device());
};

TEST_F(OnDevice, AGroupThatIsRefusedGivesWayToASmallerOne) {
  for (const auto& [word, plan] : std::map<std::string, std::string>{
           {"matmul:f32:40x72x32", "tiles,gx=16,gy=16"}, {"attention:f32:2x1x300x40", "decode"}}) {
    Cramped stream;
    EXPECT_EQ(fallback_of(stream, word, plan), "ran in groups of 32: no room");
  }
}

TEST_F(OnDevice, OffsetsPastTwoToThe32) {
  constexpr Index kStride = (Index{1} << 29) + 4;
  const auto stream = gpu::open_stream(tested_device());
  if (stream->device().largest_allocation < 9 * kStride) GTEST_SKIP();
  const gpu::Handle memory = stream->allocate(8 * kStride + 8, nullptr);
  const MutableView rows(memory.get(), DType::f32, {3, 2}, {kStride, 1}, tested_device());
  convert(Guarded(DType::f32, {3, 2}, {1, 2, 3, 4, 5, 6}).view(), rows);
  for (const std::string& kernel : kernels_for("matmul:f32:64")) {
    const Guarded c(DType::f32, {3}, {NAN});
    matmul(rows, Guarded(DType::f32, {2}, {1}).view(), c.view(), {.plan = kernel});
    EXPECT_EQ(c.values(), (std::vector<double>{3, 7, 11})) << kernel;
  }
  std::array<float, 2> last{};
  stream->read(memory.get(), 8 * kStride, std::as_writable_bytes(std::span(last)));
  EXPECT_EQ(last, (std::array<float, 2>{5, 6}));
}

/// A family whose kernel computes a product, but for its FAULT.
constexpr std::string_view kFaultySource = R"(
#include "products.cl"
KERNEL {
  const Place at = PLACE;
#if FAULT == 1
  it does not build;
#endif
  for (volatile int spins = FAULT == 2; spins;) {}
  if (FAULT == 3) *(__global volatile int*)(size_t)call.limit = 0;
  for (long j = 0; j < (FAULT == 0 ? at.cols & -2 : at.cols); ++j) {
    real sum = 0;
    for (long k = 0; k < call.k; ++k) sum += load_part(at.a, at.i, k, 0) * load_part(at.b, k, j, 0);
    store_run(sum, at.c, at.i, j, 1);
  }
}
)";

constexpr Parameter kFaultyParameters[] = {{"w", {1}}, {"fault", {0, 1, 2, 3, 4}}};
const gpu::Family kFaulty = {"faulty",
                             kFaultySource,
                             kFaultyParameters,
                             gpu::is_product,
                             nullptr,
                             [](const gpu::Job& /*job*/) {
                               return gpu::Values{1, 0};
                             },
                             [](const gpu::Job& job, const gpu::Values& /*values*/) {
                               return gpu::Shape{.tile_n = job.p.n};
                             },
                             nullptr};

/// The tuner's helper is this program again, running this test.
TEST_F(OnDevice, TheTunerSurvivesCandidatesThatAreWrongFailHangOrCrash) {
  const gpu::DeviceKernel kernel(gpu::info_of(tested_device()), kFaulty);
  const Kernels kernels = {&kernel};
  const Problem problem = parse_problem("matmul:f32:64", tested_device());
  if (std::getenv("CLIFFLESS_TEST_HELPER") != nullptr)
    serve_trials(kernels, [&] { return workload_trials(problem, false); });
  // On a GPU that also draws the screen, a kernel that hangs is no small matter.
  if (!gpu::info_of(tested_device()).is_cpu) GTEST_SKIP();
  const auto trials = isolated(kernels, {"/usr/bin/env", "CLIFFLESS_TEST_HELPER=1",
                                         std::filesystem::canonical("/proc/self/exe"),
                                         "--gtest_brief=1", "--gtest_filter=OnDevice.TheTuner*"});
  const double start = trials->now();
  const Tuning tuning =
      search(space_of(problem, 1, {&kernel, 1, {1, 0}}, kernels), *trials,
             {.budget = 40, .first_patience = 10}, [](std::size_t, double) { return true; });
  EXPECT_LT(trials->now() - start, 40);
  EXPECT_TRUE(tuning.best.plan.ends_with(".faulty,w=1,fault=4")) << tuning.best.plan;
  ASSERT_EQ(tuning.candidates.size(), 5U);
  const std::array causes = {"wrong for matmul:f32:13x27x65", "cannot build faulty",
                             "no answer in 10 s", "Segmentation fault"};
  for (std::size_t i = 0; i < causes.size(); ++i)
    EXPECT_NE(tuning.candidates[i + 1].failure.find(causes[i]), std::string::npos)
        << tuning.candidates[i + 1].failure;
}

}  // namespace
}  // namespace cliffless::test
