#pragma once

#include <cliffless/view.hpp>
#include <cstdlib>

#include "core/arithmetic.hpp"

namespace cliffless {

inline bool is_empty(const Dims& shape) {
  return std::ranges::any_of(shape, [](Index extent) { return extent == 0; });
}

/// The offsets that a non-empty view reaches: [first, first + count).
struct Extent {
  Index first;
  Index count;
};

inline Extent extent_of(const Dims& shape, const Dims& strides) {
  Extent extent{0, 1};
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Index reach = (shape[axis] - 1) * strides[axis];
    extent.first += lesser(reach, 0);
    extent.count += std::abs(reach);
  }
  return extent;
}

/// The same in bytes. A quantized view is in whole blocks.
inline Extent byte_extent_of(const View& view) {
  const Extent extent = extent_of(view.shape, view.strides);
  return {bytes_of(view.dtype, extent.first), bytes_of(view.dtype, extent.count)};
}

}  // namespace cliffless
