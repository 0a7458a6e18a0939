#pragma once

#include <functional>

#include "gpu/cuda/api.hpp"

namespace emulated {

using namespace cliffless::gpu::cuda;

/// Into a stream of the current context, or into the graph that it is recording.
Status enqueue(Object handle, std::function<Status()> work);

}  // namespace emulated
