#pragma once

#include "gpu/device.hpp"

namespace cliffless::gpu::cuda {

const Backend& backend();

}  // namespace cliffless::gpu::cuda
