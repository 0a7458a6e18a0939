// What the library allocates. This file replaces the allocation functions of the test program.
#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "core/problem_text.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"
#include "support.hpp"

namespace {

thread_local std::size_t allocated = 0;
thread_local bool buffers_fail = false;
thread_local bool drivers_count = true;

bool is_drivers(void* code) {
  Dl_info place{};
  return dladdr(code, &place) != 0 && std::strstr(place.dli_fname, "/libcu") != nullptr;
}

}  // namespace

void* operator new(std::size_t bytes) {
  if (drivers_count || !is_drivers(__builtin_return_address(0))) allocated += bytes;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  allocated += bytes;
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

// The linker's --wrap chooses these names.
extern "C" int __real_posix_memalign(void** memory, std::size_t alignment, std::size_t bytes);
extern "C" int __wrap_posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) {
  allocated += bytes;
  return buffers_fail ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}

namespace cliffless::test {
namespace {

TEST(Memory, AWarmCallOnExpertsAllocatesNothing) {
  const Tensor x(DType::f32, {9, 256}, 1);
  const Tensor w(DType::q4_0, {2, 40, 256}, 2);
  const Tensor y(DType::f32, {9, 1, 40}, 3);
  const std::array<std::uint8_t, 9> ids = {0, 1, 1, 1, 0};
  for (const Accuracy accuracy : {Accuracy::strict, Accuracy::relaxed}) {
    std::size_t before = 0;
    for (int turn = 0; turn < 2; ++turn) {
      before = allocated;
      grouped_linear(x.view(), w.view(), {ids.data(), DType::u8, {9, 1}}, y.view(), {},
                     Activation::silu, w.view(), {accuracy, 1});
    }
    EXPECT_EQ(allocated, before);
  }
}

TEST(Memory, AWarmCallAllocatesNothing) {
  for (const char* word :
       {"matmul:f32:4", "matmul:bf16:90:nt", "matmul:f32:8x8x20000", "linear:f16:3x200x300",
        "linear:q4_k:2x200x512:relaxed", "matmul:f64:9:batch=4x5", "matmul:c64:40:tn",
        "convert:f32:bf16:300x300:t", "convert:f32:f16:90000:inplace", "softmax:bf16:999x3",
        "softmax:f32:200000", "attention:f16:4x1x3000x64:groups=1",
        "attention:f32:2x99x99x8:mask=f32"}) {
    Workload workload(parse_problem(word), false);
    for (const int threads : {1, 2}) {
      for (int warm = 0; warm < 3; ++warm) workload.run({.threads = threads});
      allocated = 0;
      workload.run({.threads = threads});
      EXPECT_EQ(allocated, 0U) << word;
    }
  }
}

TEST(CudaMemory, AWarmCallAllocatesNothing) {
  if (!on_cuda()) GTEST_SKIP();
  for (const auto& [word, plan] :
       std::map<std::string, std::string>{{"linear:q4_0:1x37x96", ""},
                                          {"matmul:f32:40x72x64", "cublaslt"},
                                          {"matmul:bf16:9x20x24:nt", "scaled"},
                                          {"softmax:f32:9x100", ""}}) {
    Workload workload(parse_problem(word, tested_device()), false);
    workload.run({.plan = plan});
    drivers_count = false;
    allocated = 0;
    workload.run({.plan = plan});
    drivers_count = true;
    EXPECT_EQ(allocated, 0U) << word;
  }
}

TEST(Memory, AWarmStrassenAllocatesNothing) {
  Workload workload(parse_problem("matmul:c64:100:relaxed"), false);
  for (const char* plan : {"3m,levels=1,team=1,threads=2", "3m,levels=2,threads=1"}) {
    for (int warm = 0; warm < 3; ++warm) workload.run({Accuracy::relaxed, 2, plan});
    allocated = 0;
    workload.run({Accuracy::relaxed, 2, plan});
    EXPECT_EQ(allocated, 0U) << plan;
  }
}

TEST(Memory, ScratchDoesNotGrowWithTheOperands) {
  // As f32, each one's large operand would take 64 MB or more. Zero strides keep the test small.
  for (const char* word : {"matmul:bf16:1x4096x4096:sb=0x1", "matmul:f16:4096x1x4096:sa=0x1",
                           "matmul:bf16:4096x4096x1", "linear:q4_0:9x4096x4096:unpacked"}) {
    Workload workload(parse_problem(word), false);
    std::jthread([&] {
      workload.run({.threads = 1});
      EXPECT_GT(allocated, 0U);
      EXPECT_LT(allocated, 32U << 20) << word;
    });
  }
}

TEST(Memory, APlanThatNeedsTooMuchScratchIsRefused) {
  expect_refusal([] { choose_plan(parse_problem("matmul:bf16:8192"), 1, "tiled,tm=8192,tn=8192"); },
                 {"scratch"});
}

TEST(Memory, RunningOutIsAnErrorAndLaterCallsWork) {
  Workload workload(parse_problem("matmul:bf16:70"), false);
  std::jthread([&] {
    buffers_fail = true;
    EXPECT_THROW(workload.run({.threads = 1}), std::bad_alloc);
    buffers_fail = false;
    EXPECT_FALSE(workload.check({.threads = 1}));
  });
}

}  // namespace
}  // namespace cliffless::test
