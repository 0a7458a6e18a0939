// Calls a handler as XLA's CUDA runtime would, with a frame made of jaxlib's own declarations.
#include <xla/ffi/api/c_api.h>

#include <cstddef>
#include <cstring>

#include "../../python/src/xla_ffi.hpp"

namespace {

namespace xla = cliffless::python::xla;
static_assert(offsetof(xla::Api, allocate) == offsetof(XLA_FFI_Api, XLA_FFI_DeviceMemory_Allocate));
static_assert(offsetof(xla::Api, release) == offsetof(XLA_FFI_Api, XLA_FFI_DeviceMemory_Free));
static_assert(offsetof(xla::Api, destroy_error) == offsetof(XLA_FFI_Api, XLA_FFI_Error_Destroy));
static_assert(offsetof(xla::Allocation, data) ==
              offsetof(XLA_FFI_DeviceMemory_Allocate_Args, data));
static_assert(offsetof(xla::Release, data) == offsetof(XLA_FFI_DeviceMemory_Free_Args, data));

XLA_FFI_ByteSpan span_of(const char* text) { return {text, std::strlen(text)}; }

}  // namespace

/// From f32 to f16 on device 0. Returns whether it failed.
extern "C" int convert_four(XLA_FFI_Handler* handler, void* stream, void* x, void* y) {
  static bool asked_for_device = false;
  XLA_FFI_Api api{};
  api.XLA_FFI_Error_Create = [](auto* error) { return reinterpret_cast<XLA_FFI_Error*>(error); };
  api.XLA_FFI_Stream_Get = [](auto* query) -> XLA_FFI_Error* {
    query->stream = query->ctx;
    return nullptr;
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](auto* query) -> XLA_FFI_Error* {
    query->device_ordinal = 0;
    asked_for_device = true;
    return nullptr;
  };
  int64_t four = 4;
  int64_t zero = 0;
  XLA_FFI_Buffer input{0, nullptr, XLA_FFI_DataType_F32, x, 1, &four};
  XLA_FFI_Buffer output{0, nullptr, XLA_FFI_DataType_F16, y, 1, &four};
  void* buffers[] = {&input, &output};
  XLA_FFI_ByteSpan keys[] = {span_of("accuracy"), span_of("op"), span_of("plan"),
                             span_of("saturate"), span_of("threads")};
  XLA_FFI_ByteSpan* names[] = {keys, keys + 1, keys + 2, keys + 3, keys + 4};
  XLA_FFI_ByteSpan texts[] = {span_of("strict"), span_of("convert"), span_of("")};
  XLA_FFI_Scalar number{XLA_FFI_DataType_S64, &zero};
  void* values[] = {texts, texts + 1, texts + 2, &number, &number};
  XLA_FFI_CallFrame frame{};
  frame.api = &api;
  frame.ctx = static_cast<XLA_FFI_ExecutionContext*>(stream);
  frame.args = {0, nullptr, 1, nullptr, buffers};
  frame.rets = {0, nullptr, 1, nullptr, buffers + 1};
  frame.attrs = {0, nullptr, 5, nullptr, names, values};
  return static_cast<int>(handler(&frame) != nullptr || !asked_for_device);
}
