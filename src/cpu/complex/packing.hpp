// Copies for complex products, whose operands may be real too.
#pragma once

#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// Row-major pairs of `T` as a complex matrix. The stride counts real numbers.
template <class T>
Matrix pairs_at(T* data, Index stride) {
  return {reinterpret_cast<const std::byte*>(data), sizeof(T) == 4 ? DType::c64 : DType::c128,
          stride / 2, 1};
}

/// A row-major complex matrix as a real one of twice the width.
inline Matrix as_real(const Matrix& matrix) {
  return {matrix.data, part_of(matrix.dtype), 2 * matrix.row_stride, 1};
}

/// From a real or complex matrix to a complex one. One of the two is row-major.
void copy_complex(const Target& target, const Matrix& from, Index rows, Index cols,
                  const Matrix& to);

/// The same into panels of pairs, padded with zeros to whole vectors.
template <class T>
void pack_complex(const Target& target, const Matrix& from, Index rows, Index cols,
                  const Packing<T>& to) {
  if (is_complex(from.dtype) && from.col_stride == 1)
    return target.routines<T>()[part_of(from.dtype)].widen(as_real(from).strided(), rows, 2 * cols,
                                                           to, true);
  if (from.dtype == DType::c64 && sizeof(T) == sizeof(float)) {
    // A c64 moves as the f64 that has its bits.
    return target.f64[DType::f64].widen(
        from.strided(), rows, cols,
        {reinterpret_cast<double*>(to.data), to.row_stride / 2, to.panel_stride / 2, to.width / 2},
        true);
  }
  T* panel = to.data;
  for (Index j = 0; j < cols; j += to.width / 2, panel += to.panel_stride) {
    if (2 * (cols - j) < to.width) std::fill_n(panel, rows * to.row_stride, T{0});
    copy_complex(target, from.from(0, j), rows, lesser(cols - j, to.width / 2),
                 pairs_at(panel, to.row_stride));
  }
}

}  // namespace cliffless::cpu
