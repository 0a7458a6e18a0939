// Our declarations of CUDA, against NVIDIA's where the toolkit is installed.
#include "gpu/cuda/api.hpp"
#include "signatures.hpp"

#if __has_include(<cublasLt.h>) && __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#define CLIFFLESS_HAS_TOOLKIT
#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>
#endif

namespace cliffless::test {
namespace {

TEST(CudaApi, IsAsItsHeadersHaveIt) {
#ifdef CLIFFLESS_HAS_TOOLKIT
  using namespace gpu::cuda;
#define CLIFFLESS_SAME(prefix, name, value) \
  EXPECT_EQ(std::int64_t{name}, std::int64_t{prefix##name}) << #name;
  CLIFFLESS_CUDA_CONSTANTS(CLIFFLESS_SAME)
#define CLIFFLESS_ALIKE(name, symbol, ...)                               \
  EXPECT_EQ(signature_of(std::type_identity<Status (*)(__VA_ARGS__)>()), \
            signature_of(std::type_identity<decltype(&symbol)>()))       \
      << #name;
  CLIFFLESS_DRIVER_FUNCTIONS(CLIFFLESS_ALIKE)
  CLIFFLESS_NVRTC_FUNCTIONS(CLIFFLESS_ALIKE)
  CLIFFLESS_CUBLAS_FUNCTIONS(CLIFFLESS_ALIKE)
  static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
  static_assert(offsetof(PoolProperties, location_type) == offsetof(CUmemPoolProps, location));
  static_assert(sizeof(Algorithm) == sizeof(cublasLtMatmulHeuristicResult_t));
  static_assert(offsetof(Algorithm, workspace) ==
                offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));
  static_assert(sizeof(Descriptor) >= sizeof(cublasLtMatmulDescOpaque_t));
  EXPECT_EQ(cuda::stream(cudaStream_t{}).handle, CU_STREAM_LEGACY);
#else
  GTEST_SKIP();
#endif
}

}  // namespace
}  // namespace cliffless::test
