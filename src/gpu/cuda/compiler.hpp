#pragma once

#include "gpu/cuda/api.hpp"
#include "gpu/device.hpp"
#include "gpu/program.hpp"

namespace cliffless::gpu::cuda {

/// Its function, in a module of the current context. It is loaded as a CUBIN, which unlike PTX may
/// come from an NVRTC that is newer than the driver. For a card that is newer than NVRTC, the
/// driver compiles PTX.
Object build(const DeviceInfo& device, const Program& program);

}  // namespace cliffless::gpu::cuda
