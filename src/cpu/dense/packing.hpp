// Copies blocks of the operands into the forms that the micro-kernels take.
#pragma once

#include "cpu/complex/packing.hpp"
#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// Copies between row-major sums, `stride` apart in `T`, and a matrix of any type and strides.
template <class T>
void read_into(const Product& part, const Matrix& from, Index rows, Index cols, T* to, Index stride,
               bool pad) {
  if (part.complex()) return copy_complex(*part.target, from, rows, cols, pairs_at(to, stride));
  part.target->routines<T>()[from.dtype].widen(from.strided(), rows, cols, {to, stride}, pad);
}
template <class T>
void write_from(const Product& part, T* from, Index stride, Index rows, Index cols,
                const Matrix& to) {
  if (part.complex()) return copy_complex(*part.target, pairs_at(from, stride), rows, cols, to);
  part.target->routines<T>()[to.dtype].narrow(from, stride, rows, cols,
                                              {to.writable(), to.row_stride, to.col_stride});
}

/// Copies `count` rows of one chunk of A from row `first`, transposed, into panels.
template <class T>
void pack_a(const Product& chunk, Index first, Index count, const Packing<T>& to) {
  const Matrix from = chunk.a.from(first, 0).transposed();
  if (chunk.complex()) return pack_complex(*chunk.target, from, chunk.k, count, to);
  chunk.target->routines<T>()[from.dtype].widen(from.strided(), chunk.k, count, to, true);
}

/// Copies `count` columns of B from column `first` into panels of `width` real numbers, one after
/// another.
template <class T>
void pack_b(const Product& block, Index first, Index count, T* to, Index width) {
  if (block.complex())
    return pack_complex<T>(*block.target, block.b.from(0, first), block.k, count,
                           {to, width, block.k * width, width});
  const auto widen = block.target->routines<T>()[block.b.dtype].widen;
  if (!block.packed)
    return widen(block.b.from(0, first).strided(), block.k, count,
                 {to, width, block.k * width, width}, true);
  // Pieces that cross the edge of neither kind of panel.
  const Index own = block.geometry().panel_width;
  for (Index j = 0, cols = 0; j < count; j += cols) {
    cols = lesser(lesser(own - (first + j) % own, width - j % width),
                  round_up(count - j, block.geometry().lanes));
    widen({block.b_column(first + j), own, 1}, block.k, cols,
          {to + (j - j % width) * block.k + j % width, width, 0, cols}, true);
  }
}

}  // namespace cliffless::cpu
