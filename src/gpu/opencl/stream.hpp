#pragma once

#include "gpu/opencl/programs.hpp"

namespace cliffless::gpu::opencl {

/// `queue` has a handle, whose device and context are those of `info` and `programs`.
std::unique_ptr<Stream> make_stream(const DeviceInfo& info, std::shared_ptr<Programs> programs,
                                    const Queue& queue);

}  // namespace cliffless::gpu::opencl
