// Which rows of a layer go to which expert.
#pragma once

#include <span>

#include "cpu/fused/layer.hpp"

namespace cliffless::cpu {

/// One of the rows of a tensor (..., length), counted in row-major order.
inline Matrix row_of(const View& tensor, Index row) {
  Index offset = 0;
  for (int axis = tensor.rank() - 2; row > 0; --axis) {
    if (row < tensor.shape[axis]) {
      offset += row * tensor.strides[axis];
      break;
    }
    offset += row % tensor.shape[axis] * tensor.strides[axis];
    row /= tensor.shape[axis];
  }
  return {static_cast<const std::byte*>(tensor.data) + offset * size_of(tensor.dtype), tensor.dtype,
          0, tensor.strides.back()};
}

/// The stride from each of its rows to the next, if that is always the same.
std::optional<Index> row_stride_of(const View& tensor);

/// The expert for a row of the results, or -1. It refuses any other id.
Index expert_of(const Layer& layer, Index row);

/// Some rows of the results, sorted by their experts.
class Routing {
 public:
  static Index bytes(const Layer& layer, Index rows) {
    return layer.ids == nullptr
               ? 0
               : round_up((2 * rows + layer.experts + 3) * Index{sizeof(Index)}, kCacheLine);
  }

  Routing(const Layer& layer, Index first, Index rows, std::byte* room);

  /// An expert's rows are at the places from its start to the next one's. -1 comes first.
  Index start(Index expert) const {
    return starts_ != nullptr ? starts_[expert + 1] : expert > 0 ? rows_ : 0;
  }
  Index row_at(Index place) const { return first_ + (sorted_ != nullptr ? sorted_[place] : place); }

 private:
  Index first_;
  Index rows_;
  Index* starts_ = nullptr;
  Index* sorted_ = nullptr;
};

}  // namespace cliffless::cpu
