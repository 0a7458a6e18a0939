// Our declarations of OpenCL, against Khronos's where its headers are installed.
#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#endif

#include "gpu/opencl/api.hpp"
#include "signatures.hpp"

namespace cliffless::test {
namespace {

TEST(OpenClApi, IsAsItsHeaderHasIt) {
#if __has_include(<CL/cl.h>)
  using namespace gpu::opencl;
#define CLIFFLESS_SAME(name, value) EXPECT_EQ(std::int64_t{name}, std::int64_t{CL_##name}) << #name;
  CLIFFLESS_OPENCL_CONSTANTS(CLIFFLESS_SAME)
  CLIFFLESS_OPENCL_ERRORS(CLIFFLESS_SAME)
#define CLIFFLESS_ALIKE(name, ...)                                   \
  EXPECT_EQ(signature_of(std::type_identity<decltype(Api::name)>()), \
            signature_of(std::type_identity<decltype(&cl##name)>())) \
      << #name;
  CLIFFLESS_OPENCL_FUNCTIONS(CLIFFLESS_ALIKE)
  static_assert(std::is_same_v<decltype(&opencl::queue),
                               Queue (*)(cl_command_queue, cl_event*, std::span<const cl_event>)>);
#else
  GTEST_SKIP();
#endif
}

}  // namespace
}  // namespace cliffless::test
