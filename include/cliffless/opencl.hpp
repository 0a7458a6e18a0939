// Views and queues from OpenCL's own types. It needs no OpenCL header.
#pragma once

#include <cliffless/options.hpp>
#include <cliffless/view.hpp>

struct _cl_command_queue;
struct _cl_event;
struct _cl_mem;

namespace cliffless::opencl {

/// A tensor in a cl_mem, whose element (0, ..., 0) is `offset` elements into it.
inline MutableView view(_cl_mem* memory, DType dtype, const Dims& shape, const Dims& strides,
                        std::int64_t offset = 0) {
  MutableView result(memory, dtype, shape, strides, {Device::Kind::opencl});
  result.offset = bytes_of(dtype, offset);
  return result;
}

inline MutableView view(_cl_mem* memory, DType dtype, const Dims& shape) {
  return view(memory, dtype, shape, contiguous_strides(shape));
}

/// For Options::queue.
inline Queue queue(_cl_command_queue* handle, _cl_event** event = nullptr,
                   std::span<_cl_event* const> wait_for = {}) {
  return {Device::Kind::opencl,
          handle,
          {reinterpret_cast<void* const*>(wait_for.data()), wait_for.size()},
          reinterpret_cast<void**>(event)};
}

}  // namespace cliffless::opencl
