// Views and queues from CUDA's own types. It needs no CUDA header.
#pragma once

#include <cliffless/options.hpp>
#include <cliffless/view.hpp>

struct CUstream_st;

namespace cliffless::cuda {

/// A tensor in the memory of a device, as CUDA numbers them.
inline MutableView view(void* data, DType dtype, const Dims& shape, const Dims& strides,
                        int device = 0) {
  return {data, dtype, shape, strides, {Device::Kind::cuda, device}};
}

inline View view(const void* data, DType dtype, const Dims& shape, const Dims& strides,
                 int device = 0) {
  return {data, dtype, shape, strides, {Device::Kind::cuda, device}};
}

/// Row-major, on device 0.
template <class T>
auto view(T* data, DType dtype, const Dims& shape) {
  return view(data, dtype, shape, contiguous_strides(shape));
}

/// For Options::queue: a cudaStream_t or a CUstream. Null is the legacy default stream.
inline Queue stream(CUstream_st* handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): CU_STREAM_LEGACY
  return {Device::Kind::cuda, handle != nullptr ? handle : reinterpret_cast<void*>(1)};
}

}  // namespace cliffless::cuda
