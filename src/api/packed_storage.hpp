#pragma once

#include <cliffless/linear.hpp>

#include "platform/buffer.hpp"

namespace cliffless {

/// Laid out as cpu/dense/panels.hpp or cpu/quant/routines.hpp says, for the best target.
struct PackedMatrix::Storage {
  DType dtype;
  Dims shape;
  Buffer panels;
};

}  // namespace cliffless
