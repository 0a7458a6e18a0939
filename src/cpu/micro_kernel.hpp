// A micro-kernel is a record: what it needs of the CPU, what it multiplies, its register tile, and
// its functions. It knows nothing of caches or threads, never allocates, and touches no byte
// outside the matrices that it is given.
#pragma once

#include <string_view>

#include "core/dtype.hpp"
#include "cpu/block.hpp"
#include "cpu/layout.hpp"
#include "platform/isa.hpp"

namespace cliffless::cpu {

/// The instruction that does a micro-kernel's multiplications, and so sets its limit.
struct Instruction {
  /// Products of two numbers in each.
  int multiplies;
  /// Runs at least `count` of them with nothing to wait for.
  float (*probe)(Index count, float seed);
};

/// Packing to the layout `pairs`, from each type that is not null here. Both functions return the
/// least biased exponent of the numbers that are not zero, or 0 if a number does not survive its
/// rounding to bf16.
struct PairPacking {
  struct ForType {
    /// From `depth` x `cols` with one stride of 1. `to` counts words.
    int (*panels)(const Strided<const void>& from, Index depth, Index cols,
                  const Packing<float>& to);
    /// From a row-major `rows` x `depth`, to rows of words that are padded to whole vectors.
    int (*rows)(const Strided<const void>& from, Index rows, Index depth, const Packing<float>& to);
  };
  ForType for_type[kRealTypes];
  /// The way back: rounds sums to bf16, subnormals too. Rows are contiguous, and two vectors long
  /// at least.
  void (*narrow)(const float* from, Index stride, Index rows, Index cols, Strided<void> to);
  /// For a kernel on `quads`: turns whole panels of `pairs` into that, in place.
  void (*to_quads)(float* first, Index panels, Index steps, Index width) = nullptr;

  CLIFFLESS_INLINE const ForType& operator[](DType real) const {
    return for_type[static_cast<int>(real)];
  }
};

struct MicroKernel {
  /// Which of the structs below it is, and so which drivers can call it.
  enum class Role : std::uint8_t {
    gemm,
    packed_gemm,
    strassen,
    gemv,
    dot,
    dequantizing,
    int8,
    matrix
  };

  Role role;
  Features features;
  /// What its instruction multiplies, and what it adds the products to.
  DType a_type;
  DType b_type;
  DType accumulator;
  /// Real numbers in a vector of accumulators.
  int lanes;
  /// Its tile is MR x NR real numbers, and one instruction takes KR terms for each.
  int mr;
  int nr;
  int kr = 1;
  Layout a_layout{};
  Layout b_layout{};
  /// Of summation, as docs/accuracy.md names it.
  std::string_view order;
  Instruction instruction;
  /// Set if its layouts are `pairs` or `quads`. Its instruction then flushes subnormals: see
  /// dense/subnormals.hpp.
  const PairPacking* pair_packing = nullptr;
  /// Whether its roundings are such that no other kernel could stand in for it with the same bits.
  bool is_relaxed = false;
  /// The most columns that it leaves to kernels/edge.hpp.
  int edge = 0;
};

struct EdgeGeometry {
  int lanes;
  int mr;
  int nr;
  int most;
};

/// How many of a block's columns a GEMM leaves to kernels/edge.hpp, if nothing is prefetched and B
/// is not widened.
CLIFFLESS_INLINE Index edge_columns(EdgeGeometry tile, Index m, Index n, Index k, Index a_stride) {
  // A short tile of one vector waits for its sums, and takes a second one almost for nothing.
  const Index cols = n & ((tile.mr < 8 ? tile.nr : tile.lanes) - 1);
  // At a round stride, the rows that it reads side by side would evict each other.
  return cols <= tile.most && m >= tile.lanes && k >= 8 && a_stride % 512 != 0 ? cols : 0;
}

/// A function for each type in which B may be stored, or null. A narrower type than `b_type` is
/// widened as it is loaded. A complex type goes by that of its parts.
template <class Function>
struct ByTypeOfB {
  Function* functions[kRealTypes];

  CLIFFLESS_INLINE Function* operator[](DType type) const {
    return functions[static_cast<int>(part_of(type))];
  }
};

/// Register tiles over a whole block, with A by rows. B is row-major, or in panels of NR; a 16-bit
/// B is in panels, and bf16 in `pairs`. `ahead` may be null.
template <class T>
struct GemmKernel : MicroKernel {
  ByTypeOfB<void(const Block<T>& block, Lookahead* ahead)> multiply;
};

/// Both operands packed.
template <class T>
struct PackedGemmKernel : MicroKernel {
  using Packs = void(const Block<T>& block, const Unpacked& source, Lookahead& ahead);

  /// One chunk, and one panel of B. The panels of Aᵀ are `a_stride` apart.
  void (*multiply)(const Block<T>& block, Lookahead& ahead);
  /// The same for a whole panel, which it fills from the rows of `source` as it goes.
  ByTypeOfB<Packs> multiply_packing;
  /// And from the rows of words of bf16 in `pairs`.
  Packs* multiply_packing_pairs;
};

/// PackedGemmKernel for any depth and at most kMostStrassenRows rows, with `outputs` in place of
/// the block's C. It prefetches what follows its panel of B.
template <class T>
struct StrassenKernel : MicroKernel {
  void (*multiply)(const Block<T>& block, const OutputUpdates<T>& outputs, Lookahead& ahead);
};

/// One chunk, reading a row-major B a few whole rows at a time. A's stride is kChunkStride, and
/// `partial` has room for m x (kChunkStride + n + NR) numbers.
template <class T>
struct GemvKernel : MicroKernel {
  ByTypeOfB<void(const Block<T>& block, T* partial)> multiply;
};

/// Dot products. Here the block's `b` holds Bᵀ, row-major.
template <class T>
struct DotKernel : MicroKernel {
  ByTypeOfB<void(const Block<T>& block)> multiply;
  /// The same with as many partial sums as fill a cache line, whatever the vectors' width. So it
  /// has the same bits on every CPU with FMA, but room for only two rows in a tile.
  ByTypeOfB<void(const Block<T>& block)> multiply_thin;
  /// `multiply_thin` for a row-major B of two columns, with no gaps.
  ByTypeOfB<void(const Block<T>& block)> multiply_two_columns;
  /// `multiply_thin` for the two rows that `how` would make of `z`, times the column `a`. Null
  /// without vectors.
  void (*multiply_complex_vectors)(const T* a, const T* z, Index terms, const Expansion<T>& how,
                                   const Epilogue<T>& c);
};

}  // namespace cliffless::cpu
