// A family of dense kernels says how one task computes one tile of C. How C is cut into tasks,
// batches, the split along K, beta, bias and the output's type and strides are common to all.
#pragma once

#include <cstddef>

#include "core/kernel.hpp"
#include "cpu/matrix.hpp"

namespace cliffless::cpu {

/// A plan's parameters. Every family has the first five, and its own choice of the others.
struct Blocking {
  /// 1: compute Cᵀ = Bᵀ·Aᵀ. The other parameters apply after this.
  Index swap = 0;
  /// A task's tile of C.
  Index tm = 0;
  Index tn = 0;
  /// How many times each thread's last tile is halved, so that faster cores can take more.
  Index taper = 0;
  /// If not 0, a task takes this many chunks of K instead of all.
  Index split = 0;
  /// Cache blocks.
  Index mc = 0;
  Index nc = 0;
  Index kc = 0;
  /// Each 0 or 1.
  Index copy_a = 0;
  Index copy_b = 0;
  Index prefetch = 0;
  /// Of Strassen's algorithm.
  Index levels = 0;
  /// 1: tiles take turns, and the family shares each one among the threads.
  Index team = 0;

  /// The rest are not parameters. What a team has to work with:
  int threads = 1;
  Context context{};
  /// For a family that takes kRepeats. With a count of 1, it still leads to the next product.
  Repeat repeat{};
  /// Whether that one comes from memory.
  bool distant = false;
};

/// A parameter, and where its value goes.
struct Setting {
  Parameter parameter;
  Index Blocking::*value;
};

inline constexpr Index kLargestSetting = Index{1} << 24;
inline constexpr Setting kDepthSetting{{"kc", 1, kLargestSetting, kChunk}, &Blocking::kc};
inline constexpr Setting kCopyASetting{{"copy_a", 0, 1}, &Blocking::copy_a};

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
  /// For a complex product: its operands' conjugation, and Arguments::turn.
  bool conjugate_a = false;
  bool conjugate_b = false;
  const Factor<double>* turn = nullptr;

  bool complex() const { return is_complex(compute); }
  /// The real numbers in an element of C. To the micro-kernels, M and N are that many times as
  /// long.
  Index parts() const { return complex() ? 2 : 1; }
  /// The elements in `count` real numbers.
  Index elements_in(Index count) const { return complex() ? count >> 1 : count; }
  /// With the sizes that the micro-kernels see. Only for their costs.
  Product as_real() const {
    return {target, part_of(compute), packed, m * parts(), n * parts(), k, a, b, c};
  }

  const Geometry& geometry() const { return target->geometry(compute); }
  Index block_bytes() const { return geometry().l2_scale * kBlockBytes; }
  /// Bytes a sum.
  Index sum_size() const { return size_of(compute); }

  /// Block::merge.
  template <class T>
  Merge<T> merge() const {
    if (!complex()) return {};
    const T of_a = conjugate_a ? -1 : 1;
    const T of_b = conjugate_b ? -1 : 1;
    return {{1, of_b}, {-of_a * of_b, of_a}, {static_cast<T>(turn->re), static_cast<T>(turn->im)}};
  }

  bool quantized() const { return is_quantized(b.dtype); }
  /// Whether the kernels can widen B's elements as they load them.
  bool loads_b() const { return !quantized() && (compute == DType::f32 || b.dtype == compute); }
  /// The columns in a panel of B: 1 if it is not packed.
  Index packed_width() const { return packed ? geometry().packed_width(b.dtype) : 1; }

  /// At most `rows` x `cols` of C from (i, j).
  Product tile(Index i, Index j, Index rows, Index cols) const {
    return {target,      compute,      packed,       lesser(m - i, rows), lesser(n - j, cols),
            k,           a.from(i, 0), b.from(0, j), c.from(i, j),        conjugate_a,
            conjugate_b, turn};
  }
  /// At most `depth` terms from term `first`.
  Product slice(Index first, Index depth) const {
    return {target,
            compute,
            packed,
            m,
            n,
            lesser(k - first, depth),
            a.from(0, first),
            b.from(first, 0),
            c,
            conjugate_a,
            conjugate_b,
            turn};
  }
  /// The top of any column of B.
  const std::byte* b_column(Index j) const {
    const Index within = j % packed_width();
    return b.from(0, j - within).data + within * b.element_size();
  }
  /// B where it lies, if it is packed or its columns are adjacent.
  Panels<const void> b_panels() const {
    return {b.data, b.row_stride * parts(), geometry().panel_width * b.col_stride};
  }
};

/// Applies the product to `sums`, and leaves its own `c` alone. Complex sums are pairs of `T`.
template <class T>
using Compute = void (*)(const Product& part, const Blocking& blocking, const Update<T>& sums,
                         std::byte* scratch);

/// What a family multiplies, as a set of bits.
enum Takes : unsigned { kReal = 1, kComplex = 2, kQuantized = 4, kOnlyRelaxed = 8, kRepeats = 16 };

struct Family {
  std::string_view name;
  std::string_view order;
  /// The terms that it sums in registers before adding them to C.
  Index chunk;
  std::span<const Setting> settings;
  /// Tasks' tiles are best in multiples of these.
  int Geometry::*row_unit;
  int Geometry::*col_unit;

  /// Offers its choices of its own parameters, each with the largest tile that suits.
  void (*variants)(const Product& whole, FunctionRef<void(const Blocking&)> offer);
  const char* (*refusal)(const Product& whole, const Blocking& blocking);
  /// Bytes that `compute` needs for one tile.
  Index (*scratch)(const Product& part, const Blocking& blocking);
  /// Cycles that `compute` takes for one tile.
  double (*cost)(const Product& whole, const Product& part, const Blocking& blocking);
  Compute<float> compute_f32;
  Compute<double> compute_f64;
  unsigned takes = kReal;

  template <class T>
  Compute<T> compute() const {
    if constexpr (sizeof(T) == sizeof(float)) {
      return compute_f32;
    } else {
      return compute_f64;
    }
  }
};

/// Register tiles on the operands where they lie: small products, and packed weights at few rows.
extern const Family kDirect;
/// The same tiles on a block of B in L2, with A read in place: middling and narrow products.
extern const Family kTiled;
/// Both operands packed: large products.
extern const Family kBlocked;
/// Few rows times a row-major B.
extern const Family kStream;
/// Few rows times a column-major B.
extern const Family kDot;
/// Those two for complex products: few rows times a row-major B, and a row-major A times few
/// columns.
extern const Family kComplexStream;
extern const Family kComplexDot;
/// Fewer multiplications: Strassen's algorithm, and for complex products 3M with or without it.
extern const Family kStrassen;
extern const Family kThreeProducts;
/// Quantized weights times f32 activations, and times activations rounded to 8 bits.
extern const Family kQuantFloats;
extern const Family kQuantRounded;

/// What later blocks of K do to sums that an earlier one has updated.
template <class T>
Update<T> continued(Update<T> sums, Index k, Index row = 0) {
  return {sums.data + row * sums.row_stride, sums.row_stride, sums.alpha,
          k == 0 ? sums.beta : T{1}};
}

}  // namespace cliffless::cpu
