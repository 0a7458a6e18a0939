#include "cpu/fused/routing.hpp"

#include <numeric>
#include <utility>

#include "core/scalar.hpp"
#include "core/text.hpp"

namespace cliffless::cpu {

std::optional<Index> row_stride_of(const View& tensor) {
  std::optional<Index> stride;
  Index below = 1;
  for (int axis = tensor.rank() - 2; axis >= 0; below *= tensor.shape[axis--]) {
    if (tensor.shape[axis] == 1) continue;
    if (!stride) stride = tensor.strides[axis];
    if (tensor.strides[axis] != *stride * below) return std::nullopt;
  }
  return stride.value_or(tensor.shape.back());
}

Index expert_of(const Layer& layer, Index row) {
  const View& ids = *layer.ids;
  const Index token = row / ids.shape[1];
  const Index slot = row % ids.shape[1];
  const std::byte* place = row_of(ids, token).from(0, slot).data;
  const auto checked = [&](auto id) {
    if (std::cmp_less(id, -1) || std::cmp_greater_equal(id, layer.experts)) {
      refuse("grouped_linear: ids[", token, ", ", slot, "] is ", std::to_string(id),
             ", but there are ", layer.experts, " experts; -1 stands for none");
    }
    return static_cast<Index>(id);
  };
  switch (ids.dtype) {
    case DType::i8:
      return checked(read_as<std::int8_t>(place));
    case DType::i16:
      return checked(read_as<std::int16_t>(place));
    case DType::i32:
      return checked(read_as<std::int32_t>(place));
    case DType::i64:
      return checked(read_as<std::int64_t>(place));
    case DType::u8:
      return checked(read_as<std::uint8_t>(place));
    case DType::u16:
      return checked(read_as<std::uint16_t>(place));
    case DType::u32:
      return checked(read_as<std::uint32_t>(place));
    default:
      return checked(read_as<std::uint64_t>(place));
  }
}

Routing::Routing(const Layer& layer, Index first, Index rows, std::byte* room)
    : first_(first), rows_(rows) {
  if (layer.ids == nullptr) return;
  auto* experts = reinterpret_cast<Index*>(room);
  sorted_ = experts + rows;
  starts_ = sorted_ + rows;
  // A counting sort. Each count lies one place on, so that placing the rows leaves the starts.
  std::fill_n(starts_, layer.experts + 3, 0);
  for (Index i = 0; i < rows; ++i) ++starts_[(experts[i] = expert_of(layer, first + i)) + 3];
  std::partial_sum(starts_, starts_ + layer.experts + 3, starts_);
  for (Index i = 0; i < rows; ++i) sorted_[starts_[experts[i] + 2]++] = i;
}

}  // namespace cliffless::cpu
