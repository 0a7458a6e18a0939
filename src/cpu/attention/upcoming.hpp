// Lists the cache lines that the micro-kernels fetch while they work on the block before.
#pragma once

#include <bit>
#include <utility>

#include "cpu/attention/group.hpp"
#include "cpu/attention/routines.hpp"

namespace cliffless::cpu {

class LineList {
 public:
  static constexpr Index kCapacity = 768;

  explicit LineList(FourLines* lines) : lines_(lines) {}

  /// Its four quarters are fetched side by side. It leaves out a matrix that is contiguous along
  /// neither axis, and what it has no room for.
  void add(Matrix x, Index rows, Index cols) {
    if (rows <= 0 || cols <= 0) return;
    if (x.col_stride != 1) {
      if (x.row_stride != 1) return;
      x = x.transposed();
      std::swap(rows, cols);
    }
    if (x.row_stride == cols) cols *= std::exchange(rows, 1);
    Index bytes = bytes_of(x.dtype, cols);
    const Index stride = bytes_of(x.dtype, x.row_stride);
    Index apart = 0;
    if (rows < 4) {
      apart = bytes = round_up(ceil_div(bytes, 4), kCacheLine);
    } else {
      rows = ceil_div(rows, 4);
      apart = rows * stride;
    }
    for (Index row = 0; row < rows; ++row) {
      const std::byte* first = x.data + row * stride;
      const Index skew = std::bit_cast<Index>(first) & (kCacheLine - 1);
      const Index lines = lesser((skew + bytes + kCacheLine - 1) >> 6, kCapacity - count_);
      for (Index i = 0; i < lines; ++i)
        lines_[count_ + i] = {first + (i * kCacheLine - skew), apart};
      count_ += lines;
    }
  }

  void add(const HeadRows& x, Range rows, Index cols) {
    x.for_each_matrix(
        rows, [&](const Matrix& each, Index count, Index, Index) { add(each, count, cols); });
  }

  /// Spread evenly over this many turns.
  UpcomingLines over(Index turns, bool into_l1) const {
    return {lines_, lines_ + count_, ceil_div(count_, greater(turns, 1)), into_l1};
  }

 private:
  FourLines* lines_;
  Index count_ = 0;
};

}  // namespace cliffless::cpu
