#pragma once

#include <cstddef>

#include "cpu/matrix.hpp"
#include "cpu/model.hpp"

namespace cliffless::cpu {

/// One product as a driver sees it, after any swap. The pointers to data are null while planning.
///
/// A packed B has the row stride of a panel, and as its column stride the padded K. That is right
/// for the first column of each panel and for even rows: the only ones at which it is cut.
struct Product {
  const CpuModel* model;
  const Target* target;
  const MicroKernel* kernel;
  DType accumulator;
  bool packed;
  /// Whether M or N of the whole is at most two real numbers: see DotKernel.
  bool thin;
  /// For a complex product: its operands' conjugation, and ProductArguments::complex_alpha.
  bool conjugate_a;
  bool conjugate_b;
  const Factor<double>* complex_alpha;
  Index m;
  Index n;
  Index k;
  Matrix a;
  Matrix b;
  Matrix c;
  /// For a B that is packed in `pairs`: the least exponent of each panel of the whole, and where in
  /// that this part begins.
  const std::uint8_t* least_exponents = nullptr;
  Index first_column = 0;
  /// Whether the micro-kernel adds the bias and rounds to C's type, with no buffer for the sums.
  bool finishes_itself = false;

  /// The micro-kernel, as the struct of its role.
  template <class Record>
  const Record& kernel_as() const {
    return static_cast<const Record&>(*kernel);
  }
  Index lanes() const { return kernel->lanes; }
  Index accumulator_size() const { return size_of(accumulator); }
  /// The accumulators that a block in L2 has room for.
  Index resident_elements() const { return model->blocks.resident / accumulator_size(); }

  bool complex() const { return is_complex(accumulator); }
  /// The real numbers in an element of C. To the micro-kernels, M and N are that many times as
  /// long.
  Index parts() const { return complex() ? 2 : 1; }
  /// The elements in `count` real numbers.
  Index elements_in(Index count) const { return complex() ? count >> 1 : count; }
  /// With the sizes that the micro-kernels see. Only for their costs.
  Product as_real() const {
    Product real = *this;
    real.accumulator = part_of(accumulator);
    real.m *= parts();
    real.n *= parts();
    return real;
  }

  /// Block::merge.
  template <class T>
  Merge<T> merge() const {
    if (!complex()) return {};
    const T of_a = conjugate_a ? -1 : 1;
    const T of_b = conjugate_b ? -1 : 1;
    return {{1, of_b},
            {-of_a * of_b, of_a},
            {static_cast<T>(complex_alpha->re), static_cast<T>(complex_alpha->im)}};
  }

  /// Whether the micro-kernel multiplies words of two terms.
  bool in_pairs() const { return kernel->pair_packing != nullptr; }
  /// The steps that a GEMM micro-kernel takes through `terms`: the depth of its packed operands.
  Index steps(Index terms) const { return in_pairs() ? (terms + 1) / 2 : terms; }

  bool quantized() const { return is_quantized(b.dtype); }
  bool b_is_paired() const { return packed && b.dtype == DType::bf16; }
  /// Whether the micro-kernel can load B's elements as they are stored.
  bool loads_b() const {
    if (in_pairs()) return packed;
    return !quantized() && (accumulator == DType::f32 || b.dtype == accumulator);
  }
  /// The columns in a panel of B: 1 if it is not packed.
  Index packed_width() const { return packed ? b.row_stride : 1; }

  /// At most `rows` x `cols` of C from (i, j).
  Product tile(Index i, Index j, Index rows, Index cols) const {
    Product part = *this;
    part.m = lesser(m - i, rows);
    part.n = lesser(n - j, cols);
    part.a = a.from(i, 0);
    part.b = b.from(0, j);
    part.c = c.from(i, j);
    part.first_column += j;
    return part;
  }
  /// At most `depth` terms from term `first`.
  Product slice(Index first, Index depth) const {
    Product part = *this;
    part.k = lesser(k - first, depth);
    part.a = a.from(0, first);
    part.b = b.from(first, 0);
    return part;
  }
  /// The top of any column of B.
  const std::byte* b_column(Index j) const {
    const Index within = j % packed_width();
    return b.from(0, j - within).data + within * (b_is_paired() ? 4 : b.element_size());
  }
  /// B where it lies, if it is packed or its columns are adjacent.
  Panels<const void> b_panels() const {
    return {b.data, b.row_stride * parts(), kernel->nr * b.col_stride};
  }
};

}  // namespace cliffless::cpu
