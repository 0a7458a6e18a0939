#include "core/operands.hpp"

#include <cstdlib>

namespace cliffless {
namespace {

Index distinct_bytes(const View& view) {
  Index elements = 1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] != 0) elements *= view.shape[axis];
  }
  return bytes_of(view.dtype, elements);
}

}  // namespace

View Operand::view(const Dims& batch, Index rows, Index cols) const {
  View result(nullptr, dtype, batch);
  for (int axis = 0; axis < batch.size(); ++axis) result.strides[axis] = batch_strides[axis];
  result.conjugate = conjugate;
  result.shape.push_back(rows);
  result.shape.push_back(cols);
  result.strides.push_back(row_stride);
  result.strides.push_back(col_stride);
  return result;
}

Operand Operand::compact(Index rows, Index cols, bool batched) const {
  const bool by_columns = is_quantized(dtype) || std::abs(row_stride) < std::abs(col_stride);
  return {
      dtype, by_columns ? 1 : cols, by_columns ? rows : 1, {batched ? rows * cols : 0}, conjugate};
}

OperandViews::OperandViews(std::initializer_list<View> first_inputs, const View& result)
    : output(result) {
  for (const View& view : first_inputs) add_input(view);
}

MutableView OperandViews::writable_output() const {
  MutableView view(const_cast<void*>(output.data), output.dtype, output.shape, output.strides,
                   output.device);
  view.offset = output.offset;
  return view;
}

Traffic OperandViews::traffic() const {
  Traffic bytes{.written = distinct_bytes(output)};
  std::ranges::transform(all_inputs(), bytes.read.begin(), distinct_bytes);
  return bytes;
}

}  // namespace cliffless
