// The arguments of micro-kernels and of packing. `T` is the accumulators' type, float or double.
#pragma once

#include <cstddef>

#include "core/arithmetic.hpp"
#include "core/factor.hpp"
#include "cpu/prefetch.hpp"

namespace cliffless::cpu {

/// Each output is summed in a lane of its own, in chunks of this many terms added in order. The
/// chunks fix the bits of a result, so this is not for tuning.
inline constexpr Index kChunk = 256;
/// The same for dot products, whose terms are dealt to the lanes in turn.
inline constexpr Index kDotChunk = 1024;
/// The row stride of a copy of A that is one chunk deep; the padding spreads rows over cache sets.
inline constexpr Index kChunkStride = kChunk + 16;

/// Elements of any type, at any strides.
template <class Void>
struct Strided {
  Void* data;
  Index row_stride;
  Index col_stride;
};

/// A matrix cut into panels of the target's panel width: element (r, c) lies at
/// (c / width) * panel_stride + r * row_stride + c % width. A row-major matrix is the case
/// panel_stride == width.
template <class Element>
struct Panels {
  Element* data;
  Index row_stride;
  Index panel_stride;
};

/// Where `widen` writes: the same, with panels of one to four vectors. A width of 0 means that
/// the matrix is row-major.
template <class T>
struct Packing {
  T* data;
  Index row_stride;
  Index panel_stride = 0;
  Index width = 0;
};

/// A row-major C, and how a chunk's accumulators join it: C = alpha·sums + beta·C for the first
/// chunk, and C += alpha·sums for each later one. beta = 0 does not read C.
template <class T>
struct Epilogue {
  T* data;
  Index row_stride;
  T alpha;
  T beta;
  /// Only for a lone dot product. If not 0, each chunk has a C of its own, this far from the last.
  Index chunk_stride = 0;
};

/// Memory to fetch while multiplying: each entry is the start of kBytes. A tile takes at most
/// `per_tile` entries, `per_turn` with each kTurnTerms terms, and `next` is left at the first that
/// was not taken.
struct Lookahead {
  static constexpr Index kBytes = 4 * kCacheLine;
  static constexpr int kTurnTerms = 8;

  const std::byte* const* next;
  const std::byte* const* end;
  Index per_tile;
  Index per_turn;
  /// For what is needed soon, and fits there. Otherwise it goes into L2.
  bool into_l1 = false;
};

/// How the real kernels multiply complex numbers. A row of B or C is a real row of twice the
/// length, and the real and imaginary parts of a row of A have rows of sums of their own, x and y.
/// Those become one: z = straight∘x + across∘(y with its parts exchanged), and then
/// complex_alpha·z.
template <class T>
struct Merge {
  Factor<T> straight;
  Factor<T> across;
  Factor<T> complex_alpha;
};

/// Several products of one shape, and the bytes from each one's operands to the next one's.
struct Repeat {
  Index count = 1;
  Index a = 0;
  Index b = 0;
  Index c = 0;
};

/// The product of a row-major A (m x k) and B (k x n). If it is complex, n and all the strides
/// count real numbers. Where KR is 2, each element of A is a word of two terms.
template <class T>
struct Block {
  Index m;
  Index n;
  Index k;
  const T* a;
  Index a_stride;
  Panels<const void> b;
  Epilogue<T> c;
  const Merge<T>* merge = nullptr;
  /// Only a GemmKernel takes it, and then with no Lookahead.
  const Repeat* repeat = nullptr;
  /// For gemv and dot products: how to prefetch B.
  Prefetch prefetch{};
};

/// A panel of B that is yet to be packed: where each vector of its first row lies.
struct Unpacked {
  const void* vectors[4];
  Index row_stride;
};

/// How a row of complex numbers z becomes two rows of real ones: w = complex_alpha·z, and then i·w.
template <class T>
struct Expansion {
  Factor<T> complex_alpha;
  /// Take the conjugate of z.
  bool conjugate;
  /// The second row is -i·w.
  bool backwards;
};

/// A sum or difference of one to four blocks of a matrix, whose rows are `stride` elements apart.
template <class T>
struct OperandSum {
  static constexpr int kMost = 4;

  int count = 0;
  const void* blocks[kMost];
  T signs[kMost];
  Index stride;
  /// Of a complex sum, re·(its real part) + im·(its imaginary part) is taken.
  Factor<T> parts;
};

/// A block of C that gets a multiple of a real product: C = factor·product + beta·C. `cols` and the
/// stride count real numbers. For a real C, both of the factor's parts are the same.
template <class T>
struct OutputUpdate {
  T* data;
  Index row_stride;
  Index rows;
  Index cols;
  Factor<T> factor;
  T beta;
};

inline constexpr Index kMostStrassenRows = 128;

/// All the blocks that one product goes to.
template <class T>
struct OutputUpdates {
  bool complex;
  int count;
  OutputUpdate<T> each[OperandSum<T>::kMost];
};

}  // namespace cliffless::cpu
