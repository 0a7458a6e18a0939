// CUDA's streams, graphs, contexts and errors.
#include <cmath>
#include <thread>

#include "gpu/cuda/api.hpp"
#include "gpu/device.hpp"
#include "gpu/program.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

using enum DType;
using Values = std::vector<double>;

class CudaStreams : public testing::Test {
  void SetUp() override {
    if (!on_cuda()) GTEST_SKIP();
  }
};

/// For what needs the emulation's several devices, or its memory that the host can see.
class EmulatedCuda : public testing::Test {
  void SetUp() override {
    if (!on_emulated_cuda()) GTEST_SKIP();
  }
};

std::string failure_of(FunctionRef<void()> call) {
  try {
    call();
  } catch (const DeviceError& error) {
    return error.what();
  }
  return "";
}

TEST_F(CudaStreams, AGraphReplaysEveryKindOfCallOnNewValues) {
  const Guarded x(bf16, {2, 64}, {1});
  const Guarded y(f32, {2, 3}, {0});
  const Placed input(x, Placement::ends_at_guard);
  const Placed output(y, Placement::ends_at_guard);
  const PackedMatrix w = pack(Guarded(bf16, {3, 64}, {2}).view(), tested());
  const auto stream = gpu::open_stream(tested_device());
  for (const char* plan : {"dot,rn=3", "staged", "scaled"}) {
    // Nothing has been compiled for it yet.
    const auto graph =
        gpu::backend(Device::Kind::cuda).record(tested_device().index, [&](const Queue& queue) {
          linear(input.view, w, output.view, {}, {.plan = plan, .queue = queue});
        });
    for (const double value : {3, 5}) {
      const std::string bytes = Guarded(bf16, {2, 64}, {value}).bytes();
      stream->write(input.view.data, input.view.offset, std::as_bytes(std::span(bytes)));
      graph();
      output.fetch();
      EXPECT_EQ(y.values(), Values(6, 128 * value)) << plan;
    }
  }
}

TEST_F(CudaStreams, WorkspaceComesFromTheHostsAllocator) {
  struct Lender final : Allocator {
    void* allocate(std::int64_t bytes) override {
      held += bytes;
      return static_cast<char*>(
                 memory
                     .emplace_back(gpu::open_stream(tested_device())->allocate(bytes + 1, nullptr))
                     .get()) +
             1;
    }
    void release(void* /*memory*/, std::int64_t bytes) noexcept override { held -= bytes; }

    std::vector<gpu::Handle> memory;
    std::int64_t held = 0;
  } lender;
  Queue queue = cuda::stream(nullptr);
  queue.allocator = &lender;
  expect_right("matmul:f16:9x70x72", {.options = {.plan = "staged", .queue = queue}});
  EXPECT_FALSE(lender.memory.empty());
  EXPECT_EQ(lender.held, 0);
}

TEST_F(CudaStreams, CallsComeFromAnyThread) {
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (const char* plan : {"direct", "cublaslt"})
        expect_right("matmul:f32:5x6x70", {.options = {.plan = plan}});
    });
  }
}

TEST_F(CudaStreams, BadArgumentsAreRefused) {
  const Guarded host(f32, {4, 4}, {1});
  const Placed x(host, Placement::starts_at_guard);
  expect_refusal([&] { matmul(x.view, x.view, x.view); }, {"overlaps"});
  View odd = x.view;
  odd.data = static_cast<const char*>(odd.data) + 2;
  expect_refusal([&] { softmax(odd, host.view()); }, {"misaligned", "multiple of 4"});
  void* event = nullptr;
  Queue queue = cuda::stream(nullptr);
  queue.event = &event;
  expect_refusal([&] { softmax(x.view, host.view(), -1, {.queue = queue}); }, {"no events"});
}

TEST_F(CudaStreams, AForkedChildIsToldToSpawn) {
  expect_right("matmul:f32:5x6x7");
  expect_in_child([] {
    EXPECT_NE(failure_of([] { expect_right("matmul:f32:5x6x7"); }).find("spawn"),
              std::string::npos);
  });
}

TEST_F(EmulatedCuda, ACallWaitsForNothingAndKeepsToItsStreamAndContext) {
  using gpu::cuda::cu;
  void* context = nullptr;
  void* stream = nullptr;
  cu().DevicePrimaryCtxRetain(&context, 1);
  cu().CtxPushCurrent(context);
  cu().StreamCreate(&stream, 1);
  const Options options{.queue = cuda::stream(static_cast<CUstream_st*>(stream))};
  alignas(16) std::array<float, 2> numbers = {3, 0};
  const auto on = [&](int device, int index) {
    return cuda::view(&numbers[index], f32, {1, 1}, {1, 1}, device);
  };

  matmul(on(1, 0), on(1, 0), on(1, 1), options);
  gpu::open_stream({Device::Kind::cuda, 1})->wait();
  EXPECT_EQ(numbers[1], 0);
  cu().StreamSynchronize(stream);
  EXPECT_EQ(numbers[1], 9);

  expect_refusal([&] { matmul(on(1, 0), on(0, 0), on(1, 1)); },
                 {"b is on cuda:0", "runs on cuda:1"});
  const std::string foreign = failure_of([&] { matmul(on(0, 0), on(0, 0), on(0, 1), options); });
  EXPECT_NE(foreign.find("one of this device's"), std::string::npos) << foreign;
  void* current = nullptr;
  cu().CtxPopCurrent(&current);
  EXPECT_EQ(current, context);
}

TEST_F(EmulatedCuda, AnOldCardIsSentToOpenCl) {
  const std::string failure = failure_of([] { gpu::open_stream({Device::Kind::cuda, 4}); });
  EXPECT_EQ(failure,
            "cuda:4 (Emulated GTX 1080 <b>\"{}\\x1b[2J) is sm_61, and the CUDA back end needs "
            "sm_75 or later; use "
            "opencl");
  EXPECT_EQ(std::ranges::count(devices(), Device::Kind::cuda,
                               [](const auto& d) { return d.device.kind; }),
            4);
}

/// That the emulation finds faults which a GPU would punish.
TEST_F(EmulatedCuda, ShowsMissingBarriersStrandedThreadsAndMisalignment) {
  alignas(16) std::array<float, 64> out{};
  const auto run = [&](int fault) {
    const auto stream = gpu::open_stream(tested_device());
    gpu::Launch launch{{nullptr, nullptr, out.data()}, {}, 1};
    launch.call.m = fault;
    stream->launch({"faults",
                    R"(#include "vectors.cl"
                      KERNEL {
                        SHARED float room[64];
                        room[THREAD] = THREAD;
                        if (call.m != 1 && (call.m != 2 || THREAD > 0)) BARRIER();
                        ((float*)c_memory)[THREAD] = room[63 - THREAD];
                        if (call.m == 3) *(vec*)(c_memory + 4) = 0;
                      })",
                    {{{"WIDE", 0}, {"PARTS", 1}, {"W", 4}}},
                    64},
                   launch);
    stream->wait();
    return std::ranges::count_if(out, [](float x) { return std::isnan(x); });
  };
  EXPECT_EQ(run(0), 0);
  EXPECT_GE(run(1), 32);
  EXPECT_NE(failure_of([&] { run(2); }).find("TIMEOUT"), std::string::npos);
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(run(3), "");
}

}  // namespace
}  // namespace cliffless::test
