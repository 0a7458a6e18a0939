// Copies blocks of the operands into the forms that the micro-kernels take.
#pragma once

#include "cpu/complex/packing.hpp"
#include "cpu/dense/family.hpp"
#include "cpu/dense/subnormals.hpp"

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
  auto narrow = part.target->routines<T>()[to.dtype].narrow;
  if constexpr (std::is_same_v<T, float>) {
    if (part.in_pairs() && to.dtype == DType::bf16 && to.col_stride == 1 &&
        cols >= 2 * part.lanes())
      narrow = part.kernel->pair_packing->narrow;
  }
  narrow(from, stride, rows, cols, {to.writable(), to.row_stride, to.col_stride});
}

/// Turns panels of `pairs` into what the micro-kernel takes.
inline void finish_pairs(const Product& block, float* panels, Index count, Index width) {
  if (const auto to_quads = block.kernel->pair_packing->to_quads)
    to_quads(panels, ceil_div(count, width), block.steps(block.k), width);
}

// The rest return the least exponent of what they copied: see subnormals.hpp.

/// Copies `count` columns of a matrix with the block's K running down it, into panels of `width`
/// real numbers or words.
template <class T>
int pack_matrix(const Product& block, const Matrix& from, Index count, T* to, Index width) {
  const Packing<T> panels{to, width, block.steps(block.k) * width, width};
  if constexpr (std::is_same_v<T, float>) {
    if (block.in_pairs()) {
      const int least =
          (*block.kernel->pair_packing)[from.dtype].panels(from.strided(), block.k, count, panels);
      finish_pairs(block, to, count, width);
      return least;
    }
  }
  if (block.complex()) {
    pack_complex(*block.target, from, block.k, count, panels);
  } else {
    block.target->routines<T>()[from.dtype].widen(from.strided(), block.k, count, panels, true);
  }
  return kNoExponent;
}

/// kChunkStride for words of two terms.
inline constexpr Index kPairedStride = kChunk / 2 + 16;

/// Copies at most a chunk of some real rows of A, as a GemmKernel takes them. They are
/// kPairedStride apart for one on pairs, and otherwise kChunkStride.
inline int pack_rows(const Product& part, const Matrix& a, Index rows, Index depth, float* to) {
  if (part.in_pairs())
    return (*part.kernel->pair_packing)[a.dtype].rows(a.strided(), rows, depth,
                                                      {to, kPairedStride});
  read_into(part, a, rows, depth, to, kChunkStride, true);
  return kNoExponent;
}

/// Copies `count` rows of one chunk of A from row `first`, transposed, into the micro-kernel's
/// panels.
template <class T>
int pack_a(const Product& chunk, Index first, Index count, T* to) {
  return pack_matrix(chunk, chunk.a.from(first, 0).transposed(), count, to,
                     chunk.kernel->a_layout.width);
}

/// Copies `count` columns of B from column `first` into the micro-kernel's panels.
template <class T>
int pack_b(const Product& block, Index first, Index count, T* to) {
  const Index width = block.kernel->b_layout.width;
  if (!block.packed) return pack_matrix(block, block.b.from(0, first), count, to, width);
  // Pieces that cross the edge of neither kind of panel.
  const Index own = block.packed_width();
  const Index steps = block.steps(block.k);
  for (Index j = 0, cols = 0; j < count; j += cols) {
    cols = lesser(lesser(own - (first + j) % own, width - j % width),
                  round_up(count - j, block.lanes()));
    const std::byte* from = block.b_column(first + j);
    // Packed weights have f32 accumulators.
    float* place = reinterpret_cast<float*>(to) + (j - j % width) * steps + j % width;
    if (block.b_is_paired() && !block.in_pairs()) {
      block.target->widen_pairs(from, own, steps, cols, place, width);
    } else {
      // A word of two terms moves as the f32 that has its bits.
      block.target->f32[block.in_pairs() ? DType::f32 : block.b.dtype].widen(
          {from, own, 1}, steps, cols, {place, width, 0, cols}, true);
    }
  }
  if (!block.in_pairs()) return kNoExponent;
  finish_pairs(block, reinterpret_cast<float*>(to), count, width);
  return least_packed_exponent(block, first, count);
}

}  // namespace cliffless::cpu
