// Moves a tile of elements between any two types and layouts.
#pragma once

#include "cpu/elements/routines.hpp"
#include "cpu/matrix.hpp"
#include "cpu/model.hpp"

namespace cliffless::cpu {

/// Whether rows x cols of it are best walked down the columns.
bool is_column_major(const Matrix& matrix, Index rows, Index cols);

/// Converts row by row, whatever the strides.
void convert_rows(const ElementRoutines& routines, const Matrix& from, Index rows, Index cols,
                  const Matrix& to, ConvertFlags flags = {});
/// Its cycles, with both sides in cache.
double convert_rows_cost(const Coefficients& cost, const ElementRoutines& routines,
                         const Matrix& from, Index rows, Index cols, const Matrix& to);

/// Whether a column-major matrix can go to a Stage of its own type in one pass.
bool transposes_as_stored(const ElementRoutines& routines, const Matrix& from, Index rows,
                          Index cols);

/// A row-major copy of a tile. On its way from or to a column-major matrix it is transposed in the
/// cache, so that both sides are walked along their runs. Unless that is done as stored, it has f32
/// or f64.
class Stage {
 public:
  /// For tiles of at most rows x cols.
  static Index bytes(DType dtype, Index rows, Index cols);

  /// Rows are `stride` apart, which is `cols` or as `stride_for` gives it. Any will do for reading
  /// as stored, which writes only the tile's own elements.
  Stage(const ElementRoutines& routines, DType dtype, Index rows, Index cols, Index stride,
        std::byte* memory);

  /// Keeps long rows out of each other's cache sets, and has room for a vector at least.
  static Index stride_for(Index cols) { return round_up(cols, 16) | (cols > 32 ? 16 : 0); }
  /// `cols`, if that lets short rows of `other` be converted as one run, and is not too round.
  static Index stride_like(const Matrix& other, Index cols) {
    const bool follows = other.col_stride == 1 && other.row_stride == cols;
    return follows && cols < 256 && cols % 64 != 0 ? cols : stride_for(cols);
  }

  const Matrix& matrix() const { return own_; }
  void read(const Matrix& from) const;
  void write(const Matrix& to, ConvertFlags flags = {}) const;
  double read_cost(const CpuModel& model, const Matrix& from) const;
  double write_cost(const Coefficients& cost, const Matrix& to) const;

 private:
  bool reads_as_stored(const Matrix& from) const {
    return from.dtype == own_.dtype && transposes_as_stored(routines_, from, rows_, cols_);
  }
  /// The transposed copy, on the way from or to `other`.
  Matrix flipped(const Matrix& other) const;
  void transpose(const Matrix& from, Index rows, Index cols, const Matrix& to) const;

  const ElementRoutines& routines_;
  Index rows_;
  Index cols_;
  Matrix own_;
};

}  // namespace cliffless::cpu
