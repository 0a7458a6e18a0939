#pragma once

#include "gpu/device.hpp"

namespace cliffless::gpu::opencl {

const Backend& backend();

}  // namespace cliffless::gpu::opencl
