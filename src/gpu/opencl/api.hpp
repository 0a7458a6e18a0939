// The part of OpenCL 1.2 that cliffless calls, loaded on first use. It is declared here so that a
// build needs no OpenCL at all; a test holds it against Khronos's header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace cliffless::gpu::opencl {

using Status = std::int32_t;
using Count = std::uint32_t;
using Flags = std::uint64_t;
using Size = std::size_t;
/// A platform, device, context, queue, buffer, program, kernel or event.
using Object = void*;

// clang-format off
#define CLIFFLESS_OPENCL_CONSTANTS(X) \
  X(PLATFORM_VERSION, 0x0901) \
  X(DEVICE_TYPE, 0x1000) \
  X(DEVICE_MAX_COMPUTE_UNITS, 0x1002) \
  X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
  X(DEVICE_MAX_WORK_ITEM_SIZES, 0x1005) \
  X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010) \
  X(DEVICE_GLOBAL_MEM_CACHE_SIZE, 0x101E) \
  X(DEVICE_GLOBAL_MEM_SIZE, 0x101F) \
  X(DEVICE_LOCAL_MEM_SIZE, 0x1023) \
  X(DEVICE_AVAILABLE, 0x1027) \
  X(DEVICE_COMPILER_AVAILABLE, 0x1028) \
  X(DEVICE_NAME, 0x102B) \
  X(DEVICE_VENDOR, 0x102C) \
  X(DRIVER_VERSION, 0x102D) \
  X(DEVICE_VERSION, 0x102F) \
  X(DEVICE_EXTENSIONS, 0x1030) \
  X(DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, 0x103A) \
  X(DEVICE_PARENT_DEVICE, 0x1042) \
  X(DEVICE_TYPE_CPU, 2) \
  X(DEVICE_TYPE_GPU, 4) \
  X(DEVICE_TYPE_ALL, 0xFFFFFFFF) \
  X(QUEUE_CONTEXT, 0x1090) \
  X(QUEUE_DEVICE, 0x1091) \
  X(QUEUE_PROPERTIES, 0x1093) \
  X(QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1) \
  X(MEM_READ_WRITE, 1) \
  X(MEM_COPY_HOST_PTR, 32) \
  X(MEM_OBJECT_BUFFER, 0x10F0) \
  X(MEM_TYPE, 0x1100) \
  X(MEM_SIZE, 0x1102) \
  X(MEM_CONTEXT, 0x1106) \
  X(MEM_ASSOCIATED_MEMOBJECT, 0x1107) \
  X(MEM_OFFSET, 0x1108) \
  X(PROGRAM_DEVICES, 0x1163) \
  X(PROGRAM_BINARY_SIZES, 0x1165) \
  X(PROGRAM_BINARIES, 0x1166) \
  X(PROGRAM_BUILD_LOG, 0x1183) \
  X(KERNEL_WORK_GROUP_SIZE, 0x11B0)

#define CLIFFLESS_OPENCL_ERRORS(X) \
  X(DEVICE_NOT_AVAILABLE, -2) \
  X(COMPILER_NOT_AVAILABLE, -3) \
  X(MEM_OBJECT_ALLOCATION_FAILURE, -4) \
  X(OUT_OF_RESOURCES, -5) \
  X(OUT_OF_HOST_MEMORY, -6) \
  X(BUILD_PROGRAM_FAILURE, -11) \
  X(MISALIGNED_SUB_BUFFER_OFFSET, -13) \
  X(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14) \
  X(INVALID_VALUE, -30) \
  X(INVALID_CONTEXT, -34) \
  X(INVALID_COMMAND_QUEUE, -36) \
  X(INVALID_MEM_OBJECT, -38) \
  X(INVALID_BUILD_OPTIONS, -43) \
  X(INVALID_WORK_GROUP_SIZE, -54) \
  X(INVALID_EVENT_WAIT_LIST, -57) \
  X(INVALID_OPERATION, -59) \
  X(INVALID_BUFFER_SIZE, -61)

#define CLIFFLESS_OPENCL_FUNCTIONS(X) \
  X(GetPlatformIDs, Status, Count, Object*, Count*) \
  X(GetPlatformInfo, Status, Object, Count, Size, void*, Size*) \
  X(GetDeviceIDs, Status, Object, Flags, Count, Object*, Count*) \
  X(GetDeviceInfo, Status, Object, Count, Size, void*, Size*) \
  X(CreateContext, Object, const void*, Count, const Object*, void*, void*, Status*) \
  X(RetainContext, Status, Object) \
  X(ReleaseContext, Status, Object) \
  X(CreateCommandQueue, Object, Object, Object, Flags, Status*) \
  X(GetCommandQueueInfo, Status, Object, Count, Size, void*, Size*) \
  X(RetainCommandQueue, Status, Object) \
  X(ReleaseCommandQueue, Status, Object) \
  X(CreateBuffer, Object, Object, Flags, Size, const void*, Status*) \
  X(GetMemObjectInfo, Status, Object, Count, Size, void*, Size*) \
  X(ReleaseMemObject, Status, Object) \
  X(CreateProgramWithSource, Object, Object, Count, const char**, const Size*, Status*) \
  X(CreateProgramWithBinary, Object, Object, Count, const Object*, const Size*, const char**, \
    Status*, Status*) \
  X(BuildProgram, Status, Object, Count, const Object*, const char*, void*, void*) \
  X(GetProgramInfo, Status, Object, Count, Size, void*, Size*) \
  X(GetProgramBuildInfo, Status, Object, Object, Count, Size, void*, Size*) \
  X(ReleaseProgram, Status, Object) \
  X(CreateKernel, Object, Object, const char*, Status*) \
  X(GetKernelWorkGroupInfo, Status, Object, Object, Count, Size, void*, Size*) \
  X(SetKernelArg, Status, Object, Count, Size, const void*) \
  X(ReleaseKernel, Status, Object) \
  X(EnqueueNDRangeKernel, Status, Object, Object, Count, const Size*, const Size*, const Size*, \
    Count, const Object*, Object*) \
  X(EnqueueReadBuffer, Status, Object, const void*, Count, Size, Size, void*, Count, \
    const Object*, Object*) \
  X(EnqueueWriteBuffer, Status, Object, const void*, Count, Size, Size, const void*, Count, \
    const Object*, Object*) \
  X(EnqueueMarkerWithWaitList, Status, Object, Count, const Object*, Object*) \
  X(Finish, Status, Object) \
  X(ReleaseEvent, Status, Object)
// clang-format on

#define CLIFFLESS_DECLARE(name, value) inline constexpr auto name = value;
CLIFFLESS_OPENCL_CONSTANTS(CLIFFLESS_DECLARE)
CLIFFLESS_OPENCL_ERRORS(CLIFFLESS_DECLARE)
#undef CLIFFLESS_DECLARE

struct Api {
  /// Why it could not be loaded; empty if it was.
  std::string failure;
  /// The process that loaded it. A driver's threads and handles do not survive `fork`.
  int process = 0;

#define CLIFFLESS_DECLARE(name, Result, ...) Result (*name)(__VA_ARGS__) = nullptr;
  CLIFFLESS_OPENCL_FUNCTIONS(CLIFFLESS_DECLARE)
#undef CLIFFLESS_DECLARE
};

const Api& cl();

/// "CL_OUT_OF_RESOURCES".
std::string name_of(Status status);

}  // namespace cliffless::gpu::opencl
