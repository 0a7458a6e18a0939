// The passes of softmax over one piece of a slab, whose rows are the softmaxes. A piece is a
// stretch of their terms: short rows are one piece.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>

#include "cpu/elements/move.hpp"
#include "cpu/elements/tiles.hpp"

namespace cliffless::cpu {

/// The sums of pieces are added in order, so this fixes a result's bits.
inline constexpr Index kPieceVectors = 1024;

/// How a problem's slabs are cut and laid out, in elements of the arithmetic's type.
struct SoftmaxLayout {
  const ElementRoutines& routines;
  bool across;
  DType compute;
  Index lanes;
  /// Whether f32 arithmetic needs its full-precision exponential.
  bool precise;

  SoftmaxLayout(const ElementRoutines& all, bool one_a_lane, const SoftmaxProblem& problem)
      : routines(all),
        across(one_a_lane),
        compute(problem.accumulator_type()),
        lanes(Index{4} * all.lanes / size_of(compute)),
        precise(problem.accuracy == Accuracy::strict && size_of(problem.y.dtype) > 2) {}

  Index piece_terms() const { return across ? kPieceVectors : kPieceVectors * lanes; }
  /// Without a division, which small tiles would notice.
  static Index units_in(Index count, Index unit) {
    return (count + unit - 1) >> std::countr_zero(static_cast<std::uint64_t>(unit));
  }
  Index pieces(const Slab& slab) const { return units_in(slab.cols, piece_terms()); }
  Slab piece(const Slab& slab, Index index) const {
    const Index first = index * piece_terms();
    return {slab.x.from(0, first), slab.y.from(0, first), slab.rows,
            lesser(slab.cols - first, piece_terms())};
  }
  Index lines(const Slab& slab) const { return across ? units_in(slab.rows, lanes) : slab.rows; }
  Index vectors(const Slab& piece) const {
    return across ? piece.cols : units_in(piece.cols, lanes);
  }
  /// Odd in vectors, which spreads lines over the cache's sets.
  Index line_stride(const Slab& piece) const { return (vectors(piece) | 1) * lanes; }
  Index values_bytes(const Slab& piece) const {
    return round_up(lines(piece) * line_stride(piece) * size_of(compute), kCacheLine);
  }

  /// As the kernels take it: vectors lie along its rows.
  Slab oriented(const Slab& piece) const {
    return across ? Slab{piece.x.transposed(), piece.y.transposed(), piece.cols, piece.rows}
                  : piece;
  }
  /// Whether the kernels can use `cols` columns of an oriented operand where they lie.
  bool is_direct(const Matrix& matrix, Index cols) const {
    return matrix.col_stride == 1 && (across || cols >= lanes) &&
           (compute == DType::f32 || matrix.dtype == DType::f64);
  }
  Stage stage(const Slab& oriented, std::byte* memory) const {
    return {routines, compute, oriented.rows, oriented.cols, Stage::stride_for(oriented.cols),
            memory};
  }
};

template <class T>
class SoftmaxPasses {
 public:
  SoftmaxPasses(const SoftmaxLayout& layout, const SoftmaxProblem& problem, bool zero_masked)
      : layout_(layout),
        routines_(layout.routines.in<T>()),
        log_(problem.log),
        zero_masked_(zero_masked) {}

  /// `stage` has room for a Stage of the piece.
  void load(const Slab& piece, T* values, T* peaks, std::byte* stage) const {
    Slab slab = layout_.oriented(piece);
    if (!layout_.is_direct(slab.x, slab.cols)) {
      const Stage copy = layout_.stage(slab, stage);
      copy.read(slab.x);
      slab.x = copy.matrix();
      for (Index i = 0; i < slab.rows && slab.cols < width(slab); ++i) {
        T* row = reinterpret_cast<T*>(slab.x.from(i, 0).writable());
        std::fill(row + slab.cols, row + layout_.lanes, -std::numeric_limits<T>::infinity());
      }
    }
    for_type(slab.x).load({slab.x.data, slab.x.row_stride}, slab.rows, width(slab),
                          lines(piece, values), peaks);
  }

  /// Meanwhile it fetches this piece's output, and the input of `next`.
  void exponentiate(const Slab& piece, T* values, const T* peaks, double* sums,
                    const Slab& next) const {
    // Elements for each step of the prefetches.
    const Index step =
        ceil_div(piece.rows * piece.cols,
                 layout_.lines(piece) * greater(layout_.vectors(piece) / kSoftmaxGroup, 1));
    const Upcoming upcoming[] = {runs_of(next.x, next, step), runs_of(piece.y, piece, step)};
    routines_.exponentiate[log_][layout_.precise](lines(piece, values), peaks, zero_masked_, sums,
                                                  upcoming);
  }

  void make_factors(const Slab& slab, const double* sums, T* factors) const {
    routines_.make_factors[layout_.across][log_](sums, layout_.lines(slab), factors);
  }

  void store(const Slab& piece, T* values, const T* factors, std::byte* stage) const {
    const Slab slab = layout_.oriented(piece);
    const auto store_to = [&](const Matrix& to) {
      for_type(to).store(lines(piece, values), factors, log_, slab.rows, width(slab),
                         {to.writable(), to.row_stride});
    };
    if (layout_.is_direct(slab.y, slab.cols)) return store_to(slab.y);
    const Stage copy = layout_.stage(slab, stage);
    store_to(copy.matrix());
    copy.write(slab.y);
  }

 private:
  const auto& for_type(const Matrix& matrix) const {
    return routines_.for_type[layout_.across][static_cast<int>(matrix.dtype)];
  }

  Index width(const Slab& oriented) const {
    return greater(oriented.cols, layout_.across ? 0 : layout_.lanes);
  }

  Lines<T> lines(const Slab& piece, T* values) const {
    return {values, layout_.line_stride(piece), layout_.lines(piece), layout_.vectors(piece)};
  }

  static Upcoming runs_of(const Matrix& matrix, const Slab& slab, Index step) {
    const bool flipped = is_column_major(matrix, slab.rows, slab.cols);
    const Matrix runs = flipped ? matrix.transposed() : matrix;
    const Index length = flipped ? slab.rows : slab.cols;
    const Index size = runs.element_size();
    if (runs.col_stride != 1) return {runs.data, 0, 1, 0};
    const Index bytes = (runs.row_stride == length ? slab.rows * slab.cols : length) * size;
    // A run that starts inside a line ends in one more. Its first came with the run before it.
    return {runs.data + kCacheLine - 1, runs.row_stride == length ? bytes : runs.row_stride * size,
            bytes, step * size};
  }

  const SoftmaxLayout& layout_;
  const SoftmaxRoutines<T>& routines_;
  bool log_;
  bool zero_masked_;
};

}  // namespace cliffless::cpu
