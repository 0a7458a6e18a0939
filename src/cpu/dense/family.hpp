// A family of dense kernels says how one task computes one tile of C. How C is cut into tasks,
// batches, the split along K, beta, bias and the output's type and strides are common to all.
#pragma once

#include <cstddef>

#include "core/kernel.hpp"
#include "cpu/target.hpp"

namespace cliffless::cpu {

/// A plan's parameters. A family has the first few.
struct Blocking {
  /// Compute Cᵀ = Bᵀ·Aᵀ. The other parameters apply after this.
  bool swap = false;
  /// A task's tile of C.
  Index tm = 0;
  Index tn = 0;
  /// If not 0, a task takes this many chunks of K instead of all.
  Index split = 0;
  /// The depth of a cache block.
  Index kc = 0;
  bool copy_a = false;
  bool copy_b = false;
  bool prefetch = false;
};

/// An operand, or part of one.
struct Matrix {
  const std::byte* data;
  DType dtype;
  Index row_stride;
  Index col_stride;

  Index element_size() const { return size_of(dtype); }
  Matrix from(Index row, Index col) const {
    return {data + (row * row_stride + col * col_stride) * element_size(), dtype, row_stride,
            col_stride};
  }
  Matrix transposed() const { return {data, dtype, col_stride, row_stride}; }
  Strided<const void> strided() const { return {data, row_stride, col_stride}; }
  /// Whether the kernels can read it in place as a row-major matrix of `type`.
  bool is_plain(DType type) const { return dtype == type && col_stride == 1; }
};

/// One product as a family sees it, after any swap. The pointers are null while planning.
///
/// A packed B has the row stride of a panel and the column stride K, which is right for the first
/// column of each panel: the only ones at which it is cut.
struct Product {
  const Target* target;
  DType compute;
  bool packed;
  Index m;
  Index n;
  Index k;
  Matrix a;
  Matrix b;
  Matrix c;

  const Geometry& geometry() const { return target->geometry(compute); }
  /// Bytes a sum.
  Index sum_size() const { return size_of(compute); }

  /// At most `rows` x `cols` of C from (i, j).
  Product tile(Index i, Index j, Index rows, Index cols) const {
    return {target,       compute,      packed,      lesser(m - i, rows), lesser(n - j, cols), k,
            a.from(i, 0), b.from(0, j), c.from(i, j)};
  }
  /// At most `depth` terms from term `first`.
  Product slice(Index first, Index depth) const {
    return {target, compute, packed, m, n, lesser(k - first, depth), a.from(0, first), b.from(first, 0), c};
  }
  /// B where it lies, if it is packed or its columns are adjacent.
  Panels<const void> b_panels() const {
    return {b.data, b.row_stride, geometry().panel_width * b.col_stride};
  }
};

/// Applies the product to `sums`, and leaves its own `c` alone.
template <class T>
using Compute = void (*)(const Product& part, const Blocking& blocking, const Update<T>& sums,
                         std::byte* scratch);

struct Family {
  std::string_view name;
  std::string_view order;
  /// The terms that it sums in registers before adding them to C.
  Index chunk;
  int parameter_count;

  /// Offers its choices of the parameters after `split`, each with the largest tile that suits.
  void (*variants)(const Product& whole, FunctionRef<void(const Blocking&)> offer);
  const char* (*refusal)(const Product& whole, const Blocking& blocking);
  /// Bytes that `compute` needs for one tile.
  Index (*scratch)(const Product& part, const Blocking& blocking);
  /// Cycles that `compute` takes for one tile.
  double (*cost)(const Product& whole, const Product& part, const Blocking& blocking);
  Compute<float> compute_f32;
  Compute<double> compute_f64;
};

/// Register tiles on the operands where they lie: small products, and packed weights at few rows.
extern const Family kDirect;
/// Register tiles on a block of B packed for L2.
extern const Family kTiled;
/// Few rows times a row-major B.
extern const Family kStream;
/// Few rows times a column-major B.
extern const Family kDot;

/// What later blocks of K do to sums that an earlier one has updated.
template <class T>
Update<T> continued(Update<T> sums, Index k, Index row = 0) {
  return {sums.data + row * sums.row_stride, sums.row_stride, sums.alpha, k == 0 ? sums.beta : T{1}};
}

/// A row-major matrix in the form that `widen` writes.
template <class T>
Panels<T> row_major(const Product& product, T* data, Index stride) {
  return {data, stride, product.geometry().panel_width};
}

}  // namespace cliffless::cpu
