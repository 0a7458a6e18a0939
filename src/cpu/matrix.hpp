#pragma once

#include <cstddef>

#include "core/operands.hpp"
#include "cpu/target.hpp"

namespace cliffless::cpu {

/// An operand, or part of one.
struct Matrix {
  const std::byte* data;
  DType dtype;
  Index row_stride;
  Index col_stride;

  Index element_size() const { return size_of(dtype); }
  Matrix from(Index row, Index col) const {
    return {data + bytes_of(dtype, row * row_stride + col * col_stride), dtype, row_stride,
            col_stride};
  }
  Matrix transposed() const { return {data, dtype, col_stride, row_stride}; }
  Strided<const void> strided() const { return {data, row_stride, col_stride}; }
  /// Only for a matrix that was made from an output.
  std::byte* writable() const { return const_cast<std::byte*>(data); }
  /// Whether the kernels can read it in place as a row-major matrix of `type`.
  bool is_plain(DType type) const { return dtype == type && col_stride == 1; }
};

/// The first of an operand's batch.
inline Matrix matrix_of(const Operand& operand, const void* data) {
  return {static_cast<const std::byte*>(data), operand.dtype, operand.row_stride,
          operand.col_stride};
}

/// Between matrices of one type.
void copy(const Matrix& from, Index rows, Index cols, const Matrix& to);

}  // namespace cliffless::cpu
