#pragma once

#include <cliffless/linear.hpp>

#include "gpu/device.hpp"
#include "platform/buffer.hpp"

namespace cliffless {

struct PackedMatrix::Storage {
  DType dtype;
  Dims shape;
  Index bytes;
  /// On the CPU: laid out as cpu/dense/panels.hpp or cpu/quant/routines.hpp says, for the best
  /// target.
  Buffer panels{};
  /// On a device: as gpu/weights.hpp says.
  gpu::Handle memory{};
  std::optional<gpu::Home> home{};

  const void* data() const { return home ? memory.get() : panels.data(); }
};

}  // namespace cliffless
