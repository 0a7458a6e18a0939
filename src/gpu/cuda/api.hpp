// The parts of CUDA's driver, NVRTC and cuBLASLt that cliffless calls, each loaded on first use.
// They are declared here so that a build needs no CUDA; a test holds them against NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace cliffless::gpu::cuda {

using Status = int;
using Size = std::size_t;
using Address = unsigned long long;
/// A context, stream, module, function, pool, graph, program, or one of cuBLASLt's descriptors.
using Object = void*;

/// CUmemPoolProps.
struct PoolProperties {
  int allocation_type;
  int handle_types;
  int location_type;
  int device;
  std::uint64_t zeros[9];
};

/// Room for any of cuBLASLt's descriptors.
struct Descriptor {
  std::uint64_t words[64];
};

/// cublasLtMatmulHeuristicResult_t.
struct Algorithm {
  std::uint64_t words[8];
  Size workspace;
  Status status;
  float waves;
  int reserved[4];
};

// clang-format off
#define CLIFFLESS_CUDA_CONSTANTS(X) \
  X(CUDA_, ERROR_OUT_OF_MEMORY, 2) \
  X(CUDA_, ERROR_NOT_INITIALIZED, 3) \
  X(CUDA_, ERROR_NO_DEVICE, 100) \
  X(CUDA_, ERROR_INVALID_HANDLE, 400) \
  X(CU_DEVICE_ATTRIBUTE_, MAX_THREADS_PER_BLOCK, 1) \
  X(CU_DEVICE_ATTRIBUTE_, MAX_GRID_DIM_X, 5) \
  X(CU_DEVICE_ATTRIBUTE_, MAX_SHARED_MEMORY_PER_BLOCK, 8) \
  X(CU_DEVICE_ATTRIBUTE_, CLOCK_RATE, 13) \
  X(CU_DEVICE_ATTRIBUTE_, MULTIPROCESSOR_COUNT, 16) \
  X(CU_DEVICE_ATTRIBUTE_, MEMORY_CLOCK_RATE, 36) \
  X(CU_DEVICE_ATTRIBUTE_, GLOBAL_MEMORY_BUS_WIDTH, 37) \
  X(CU_DEVICE_ATTRIBUTE_, L2_CACHE_SIZE, 38) \
  X(CU_DEVICE_ATTRIBUTE_, COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_, COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_DEVICE_ATTRIBUTE_, SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 87) \
  X(CU_DEVICE_ATTRIBUTE_, MEMORY_POOLS_SUPPORTED, 115) \
  X(CU_, MEM_ALLOCATION_TYPE_PINNED, 1) \
  X(CU_, MEM_LOCATION_TYPE_DEVICE, 1) \
  X(CU_, MEMPOOL_ATTR_RELEASE_THRESHOLD, 4) \
  X(CU_, STREAM_NON_BLOCKING, 1) \
  X(CU_STREAM_, CAPTURE_MODE_THREAD_LOCAL, 1) \
  X(CU_STREAM_, CAPTURE_MODE_RELAXED, 2) \
  X(CUDA_, R_32F, 0) \
  X(CUDA_, R_64F, 1) \
  X(CUDA_, R_16F, 2) \
  X(CUDA_, C_32F, 4) \
  X(CUDA_, C_64F, 5) \
  X(CUDA_, R_16BF, 14) \
  X(CUBLAS_, STATUS_ALLOC_FAILED, 3) \
  X(CUBLAS_, STATUS_INVALID_VALUE, 7) \
  X(CUBLAS_, STATUS_ARCH_MISMATCH, 8) \
  X(CUBLAS_, STATUS_NOT_SUPPORTED, 15) \
  X(CUBLAS_, COMPUTE_32F, 68) \
  X(CUBLAS_, COMPUTE_64F, 70) \
  X(CUBLAS_, OP_N, 0) \
  X(CUBLAS_, OP_T, 1) \
  X(CUBLAS_, OP_C, 2) \
  X(CUBLASLT_MATMUL_, DESC_TRANSA, 3) \
  X(CUBLASLT_MATMUL_, DESC_TRANSB, 4) \
  X(CUBLASLT_MATMUL_, DESC_EPILOGUE, 7) \
  X(CUBLASLT_MATMUL_, DESC_BIAS_POINTER, 8) \
  X(CUBLASLT_, EPILOGUE_BIAS, 4) \
  X(CUBLASLT_MATRIX_, LAYOUT_BATCH_COUNT, 5) \
  X(CUBLASLT_MATRIX_, LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(CUBLASLT_MATMUL_, PREF_MAX_WORKSPACE_BYTES, 1) \
  X(CUBLASLT_MATMUL_, PREF_REDUCTION_SCHEME_MASK, 3) \
  X(CUBLASLT_MATMUL_, PREF_MIN_ALIGNMENT_A_BYTES, 5) \
  X(CUBLASLT_MATMUL_, PREF_MIN_ALIGNMENT_B_BYTES, 6) \
  X(CUBLASLT_MATMUL_, PREF_MIN_ALIGNMENT_C_BYTES, 7) \
  X(CUBLASLT_MATMUL_, PREF_MIN_ALIGNMENT_D_BYTES, 8) \
  X(CUBLASLT_MATMUL_, PREF_IMPL_MASK, 12) \
  X(CUBLASLT_, REDUCTION_SCHEME_COMPUTE_TYPE, 2) \
  X(CUBLASLT_NUMERICAL_IMPL_, FLAGS_INPUT_TF32, 0x04ULL << 16) \
  X(CUBLASLT_NUMERICAL_IMPL_, FLAGS_GAUSSIAN, 0x01ULL << 32)

// Each has its name, its symbol, and its parameters. All return a Status.
#define CLIFFLESS_DRIVER_FUNCTIONS(X) \
  X(Init, cuInit, unsigned) \
  X(DriverGetVersion, cuDriverGetVersion, int*) \
  X(GetErrorName, cuGetErrorName, Status, const char**) \
  X(DeviceGetCount, cuDeviceGetCount, int*) \
  X(DeviceGet, cuDeviceGet, int*, int) \
  X(DeviceGetName, cuDeviceGetName, char*, int, int) \
  X(DeviceGetAttribute, cuDeviceGetAttribute, int*, int, int) \
  X(DeviceTotalMem, cuDeviceTotalMem_v2, Size*, int) \
  X(DevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, Object*, int) \
  X(CtxPushCurrent, cuCtxPushCurrent_v2, Object) \
  X(CtxPopCurrent, cuCtxPopCurrent_v2, Object*) \
  X(MemAlloc, cuMemAlloc_v2, Address*, Size) \
  X(MemFree, cuMemFree_v2, Address) \
  X(MemPoolCreate, cuMemPoolCreate, Object*, const PoolProperties*) \
  X(MemPoolSetAttribute, cuMemPoolSetAttribute, Object, int, void*) \
  X(MemAllocFromPoolAsync, cuMemAllocFromPoolAsync, Address*, Size, Object, Object) \
  X(MemFreeAsync, cuMemFreeAsync, Address, Object) \
  X(MemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, Address, const void*, Size, Object) \
  X(MemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, void*, Address, Size, Object) \
  X(MemsetD8Async, cuMemsetD8Async, Address, unsigned char, Size, Object) \
  X(ModuleLoadData, cuModuleLoadData, Object*, const void*) \
  X(ModuleGetFunction, cuModuleGetFunction, Object*, Object, const char*) \
  X(LaunchKernel, cuLaunchKernel, Object, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned, Object, void**, void**) \
  X(StreamCreate, cuStreamCreate, Object*, unsigned) \
  X(StreamDestroy, cuStreamDestroy_v2, Object) \
  X(StreamSynchronize, cuStreamSynchronize, Object) \
  X(StreamBeginCapture, cuStreamBeginCapture_v2, Object, int) \
  X(StreamEndCapture, cuStreamEndCapture, Object, Object*) \
  X(ThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, int*) \
  X(GraphInstantiate, cuGraphInstantiateWithFlags, Object*, Object, unsigned long long) \
  X(GraphLaunch, cuGraphLaunch, Object, Object) \
  X(GraphDestroy, cuGraphDestroy, Object) \
  X(GraphExecDestroy, cuGraphExecDestroy, Object)

#define CLIFFLESS_NVRTC_FUNCTIONS(X) \
  X(Version, nvrtcVersion, int*, int*) \
  X(CreateProgram, nvrtcCreateProgram, Object*, const char*, const char*, int, const char* const*, \
    const char* const*) \
  X(DestroyProgram, nvrtcDestroyProgram, Object*) \
  X(CompileProgram, nvrtcCompileProgram, Object, int, const char* const*) \
  X(GetProgramLogSize, nvrtcGetProgramLogSize, Object, Size*) \
  X(GetProgramLog, nvrtcGetProgramLog, Object, char*) \
  X(GetCUBINSize, nvrtcGetCUBINSize, Object, Size*) \
  X(GetCUBIN, nvrtcGetCUBIN, Object, char*) \
  X(GetPTXSize, nvrtcGetPTXSize, Object, Size*) \
  X(GetPTX, nvrtcGetPTX, Object, char*) \
  X(GetNumSupportedArchs, nvrtcGetNumSupportedArchs, int*) \
  X(GetSupportedArchs, nvrtcGetSupportedArchs, int*)

// Those that end in _internal are what cublasLt.h's inline functions call.
#define CLIFFLESS_CUBLAS_FUNCTIONS(X) \
  X(Create, cublasLtCreate, Object*) \
  X(LayoutInit, cublasLtMatrixLayoutInit_internal, Object, Size, int, std::uint64_t, \
    std::uint64_t, std::int64_t) \
  X(LayoutSet, cublasLtMatrixLayoutSetAttribute, Object, int, const void*, Size) \
  X(DescInit, cublasLtMatmulDescInit_internal, Object, Size, int, int) \
  X(DescSet, cublasLtMatmulDescSetAttribute, Object, int, const void*, Size) \
  X(PreferenceInit, cublasLtMatmulPreferenceInit_internal, Object, Size) \
  X(PreferenceSet, cublasLtMatmulPreferenceSetAttribute, Object, int, const void*, Size) \
  X(AlgoGetHeuristic, cublasLtMatmulAlgoGetHeuristic, Object, Object, Object, Object, Object, \
    Object, Object, int, Algorithm*, int*) \
  X(Matmul, cublasLtMatmul, Object, Object, const void*, const void*, Object, const void*, Object, \
    const void*, const void*, Object, void*, Object, const void*, void*, Size, Object)
// clang-format on

#define CLIFFLESS_DECLARE(prefix, name, value) inline constexpr auto name = value;
CLIFFLESS_CUDA_CONSTANTS(CLIFFLESS_DECLARE)
#undef CLIFFLESS_DECLARE

struct Library {
  /// Why it could not be loaded; empty if it was.
  std::string failure;
};

#define CLIFFLESS_DECLARE(name, symbol, ...) Status (*name)(__VA_ARGS__) = nullptr;
struct Driver : Library {
  /// The process that loaded it. Nothing of CUDA survives `fork`.
  int process = 0;
  /// 12040 for CUDA 12.4.
  int version = 0;
  CLIFFLESS_DRIVER_FUNCTIONS(CLIFFLESS_DECLARE)
};
struct Nvrtc : Library {
  /// 12090 for 12.9.
  int version = 0;
  /// The newest of the architectures that it knows which a card can run, or 0.
  int architecture_for(int capability) const;

  CLIFFLESS_NVRTC_FUNCTIONS(CLIFFLESS_DECLARE)
};
struct Cublas : Library {
  CLIFFLESS_CUBLAS_FUNCTIONS(CLIFFLESS_DECLARE)
};
#undef CLIFFLESS_DECLARE

/// It has been initialised.
const Driver& cu();
/// These expect a driver, and are of a major version that it can run.
const Nvrtc& nvrtc();
const Cublas& cublas();

/// "12.4" for 12040.
std::string version_text(int version);

/// "CUDA_ERROR_OUT_OF_MEMORY".
std::string name_of(Status status);

}  // namespace cliffless::gpu::cuda
