// One chunk of K of a sum of blocks, packed into panels a small piece at a time.
#pragma once

#include "cpu/dense/prefetch_list.hpp"
#include "cpu/strassen/recipe.hpp"

namespace cliffless::cpu {

/// B, or Aᵀ: K runs down it. It is cut into blocks of `depth` x `width`, and where those pass its
/// edges they hold zeros.
struct Side {
  Matrix matrix;
  Index rows;
  Index cols;
  Index depth;
  Index width;
  /// Of a panel.
  Index panel;

  bool by_rows() const { return matrix.col_stride == 1; }
  /// A piece is a few runs of memory.
  Index piece_rows() const { return by_rows() ? 8 : kChunk; }
  Index piece_cols() const { return by_rows() ? round_up(kChunk, panel) : panel; }
};

template <class T>
class SummedSlab {
 public:
  /// Rows [k, k + depth) of the sum of `terms`, whose rows and columns are exchanged if `flipped`.
  SummedSlab(const Side& side, const Terms& terms, bool flipped, Factor<T> parts, Index k,
             Index depth, T* panels)
      : side_(&side),
        terms_(terms),
        parts_(parts),
        k_(k),
        depth_(depth),
        across_(ceil_div(side.width, side.piece_cols())),
        panels_(panels) {
    for (Terms::Term& term : terms_.terms) {
      if (flipped) std::swap(term.row, term.col);
    }
  }

  Index depth() const { return depth_; }
  /// The panel that starts at this column.
  const T* panel(Index col) const { return panels_ + col * depth_; }
  Index pieces() const { return across_ * ceil_div(depth_, side_->piece_rows()); }

  /// Lists what `pack` will read and write.
  void fetch(Index index, PrefetchList& list) const {
    const Piece whole = piece(index);
    for (const Terms::Term& term : terms_.all()) {
      const Piece own = clipped(whole, term);
      if (own.rows > 0 && own.cols > 0)
        list.add(side_->matrix.from(own.row, own.col), own.rows, own.cols);
    }
    const Index bytes = side_->panel * Index{sizeof(T)};
    list.add_runs(reinterpret_cast<const std::byte*>(place_of(whole)), depth_ * bytes,
                  ceil_div(whole.cols, side_->panel), whole.rows * bytes);
  }

  void pack(Index index, const DenseRoutines<T>& routines) const {
    // The widest panel is three cache lines.
    alignas(kCacheLine) T staged[kChunkStride * 3 * kCacheLine / sizeof(T)];
    const Matrix& matrix = side_->matrix;
    const bool by_rows = side_->by_rows();
    const Piece whole = piece(index);
    const Index stride = round_up(by_rows ? whole.cols : whole.rows, 16) + 16;
    const auto add_up = [&](const OperandSum<T>& sum, const Piece& part, bool add) {
      (is_complex(matrix.dtype) ? routines.sum_complex_operands
                                : routines[matrix.dtype].sum_operands)(
          sum, by_rows ? part.rows : part.cols, by_rows ? part.cols : part.rows, staged, stride,
          add);
    };
    const auto join = [&](OperandSum<T>& sum, const Piece& own, int sign) {
      sum.blocks[sum.count] = matrix.from(own.row, own.col).data;
      sum.signs[sum.count++] = static_cast<T>(sign);
    };
    const OperandSum<T> none{0, {}, {}, by_rows ? matrix.row_stride : matrix.col_stride, parts_};
    OperandSum<T> full = none;
    const auto is_full = [&](const Piece& own) {
      return own.rows == whole.rows && own.cols == whole.cols;
    };
    for (const Terms::Term& term : terms_.all()) {
      if (const Piece own = clipped(whole, term); is_full(own)) join(full, own, term.sign);
    }
    if (full.count > 0) add_up(full, whole, false);
    if (full.count == 0) std::fill_n(staged, stride * (by_rows ? whole.rows : whole.cols), T{0});
    for (const Terms::Term& term : terms_.all()) {
      const Piece own = clipped(whole, term);
      if (is_full(own) || own.rows <= 0 || own.cols <= 0) continue;
      OperandSum<T> edge = none;
      join(edge, own, term.sign);
      add_up(edge, own, true);
    }
    routines[dtype_of(panels_)].widen(
        {staged, by_rows ? stride : 1, by_rows ? 1 : stride}, whole.rows, whole.cols,
        {place_of(whole), side_->panel, depth_ * side_->panel, side_->panel}, true);
  }

 private:
  struct Piece {
    Index row;
    Index col;
    Index rows;
    Index cols;
  };

  /// Within the slab.
  Piece piece(Index index) const {
    const Index row = index / across_ * side_->piece_rows();
    const Index col = index % across_ * side_->piece_cols();
    return {row, col, lesser(depth_ - row, side_->piece_rows()),
            lesser(side_->width - col, side_->piece_cols())};
  }

  /// What the matrix has of one term of it.
  Piece clipped(const Piece& whole, const Terms::Term& term) const {
    const Index row = term.row * side_->depth + k_ + whole.row;
    const Index col = term.col * side_->width + whole.col;
    return {row, col, lesser(side_->rows - row, whole.rows), lesser(side_->cols - col, whole.cols)};
  }

  T* place_of(const Piece& whole) const {
    return panels_ + whole.col * depth_ + whole.row * side_->panel;
  }

  const Side* side_;
  Terms terms_;
  Factor<T> parts_;
  Index k_;
  Index depth_;
  Index across_;
  T* panels_;
};

}  // namespace cliffless::cpu
