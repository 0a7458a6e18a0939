#pragma once

#include <algorithm>
#include <array>

#include "cpu/dense/family.hpp"

namespace cliffless::cpu {

/// Collects the memory that the next step will read, for a micro-kernel to fetch meanwhile.
class PrefetchList {
 public:
  /// Adds share `part` of `parts` of rows x cols of a matrix, if its rows or columns are
  /// contiguous. What does not fit is left to the hardware.
  void add(const Matrix& matrix, Index rows, Index cols, Index part = 0, Index parts = 1) {
    const Index size = matrix.element_size();
    if (matrix.col_stride == 1) {
      add_runs(matrix.data, matrix.row_stride * size, rows, cols * size, part, parts);
    } else if (matrix.row_stride == 1) {
      add_runs(matrix.data, matrix.col_stride * size, cols, rows * size, part, parts);
    }
  }

  /// The same for a product's B, which may be packed.
  void add_b(const Product& block, Index part, Index parts) {
    if (!block.packed && !block.quantized()) return add(block.b, block.k, block.n, part, parts);
    const Index width = block.packed_width();
    add_runs(block.b.data, bytes_of(block.b.dtype, block.b.col_stride * width),
             ceil_div(block.n, width), bytes_of(block.b.dtype, block.k * width), part, parts);
  }

  /// The same for `runs` runs of `bytes` each, `stride` bytes apart.
  void add_runs(const std::byte* first, Index stride, Index runs, Index bytes, Index part = 0,
                Index parts = 1) {
    if (stride == bytes) {
      bytes *= runs;
      runs = 1;
    }
    // A run that starts inside a line has one line more.
    const auto offsets = static_cast<Index>(reinterpret_cast<std::uintptr_t>(first)) | stride;
    const Index per_run =
        ceil_div(bytes + (offsets % kCacheLine != 0 ? kCacheLine - 1 : 0), Lookahead::kBytes);
    const Index last = greater(bytes - 1 - (Lookahead::kBytes - kCacheLine), 0);
    Index left = runs * per_run;
    Index step = 0;
    if (parts > 1) {
      const Index begin = left * part / parts;
      left = left * (part + 1) / parts - begin;
      first += begin / per_run * stride;
      step = begin % per_run;
    }
    const std::byte** entry = entries_.data() + count_;
    left = lesser(left, kCapacity - count_);
    count_ += left;
    for (; left > 0; first += stride, step = 0) {
      const Index steps = lesser(per_run - step, left);
      const std::byte* place = first + step * Lookahead::kBytes;
      for (Index i = 0; i < steps; ++i) entry[i] = place + i * Lookahead::kBytes;
      entry += steps;
      entry[-1] = std::min(entry[-1], first + last);
      left -= steps;
    }
  }

  /// Hands over what was added, spread over `tiles` tiles of a chunk each, and starts afresh.
  Lookahead take(Index tiles) {
    const Index per_tile = ceil_div(count_, tiles);
    const Lookahead ahead{entries_.data(), entries_.data() + count_, per_tile,
                          ceil_div(per_tile, kChunk / Lookahead::kTurnTerms)};
    count_ = 0;
    return ahead;
  }

 private:
  static constexpr Index kCapacity = 1280;

  std::array<const std::byte*, kCapacity> entries_;
  Index count_ = 0;
};

}  // namespace cliffless::cpu
