// What one instruction set gives the drivers. Routines neither allocate nor schedule, and touch no
// byte outside the matrices that they are given. `T` is the type of the sums, float or double.
#pragma once

#include <cstddef>

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/problem.hpp"
#include "platform/isa.hpp"

namespace cliffless::cpu {

/// Each output is summed in a lane of its own, in chunks of this many terms added in order. The
/// chunks fix the bits of a result, so this is not for tuning.
inline constexpr Index kChunk = 256;
/// The same for dot products, whose terms are dealt to the lanes in turn.
inline constexpr Index kDotChunk = 1024;
/// The row stride of a copy of A that is one chunk deep; the padding spreads rows over cache sets.
inline constexpr Index kChunkStride = kChunk + 16;

/// The caches of the nominal core: all of L1, and what a block may take of L2.
inline constexpr Index kL1Bytes = 32 << 10;
inline constexpr Index kBlockBytes = 256 << 10;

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

/// A row-major C, and how a chunk's sums join it: C = alpha·sums + beta·C for the first chunk,
/// and C += alpha·sums for each later one. beta = 0 does not read C.
template <class T>
struct Update {
  T* data;
  Index row_stride;
  T alpha;
  T beta;
};

/// Memory to fetch while multiplying: each entry is the start of kBytes. A tile takes at most
/// `per_tile` entries, and `next` is left at the first that was not taken.
struct Lookahead {
  static constexpr Index kBytes = 4 * kCacheLine;

  const std::byte* const* next;
  const std::byte* const* end;
  Index per_tile;
};

/// How the real kernels multiply complex numbers. A row of B or C is a real row of twice the
/// length, and the real and imaginary parts of a row of A have rows of sums of their own, x and y.
/// Those become one: z = straight∘x + across∘(y with its parts exchanged), and then turn·z.
template <class T>
struct Merge {
  Factor<T> straight;
  Factor<T> across;
  Factor<T> turn;
};

/// Several products of one shape, and the bytes from each one's operands to the next one's.
struct Repeat {
  Index count = 1;
  Index a = 0;
  Index b = 0;
  Index c = 0;
};

/// The product of a row-major A (m x k) and B (k x n). If it is complex, n and all the strides
/// count real numbers.
template <class T>
struct Block {
  Index m;
  Index n;
  Index k;
  const T* a;
  Index a_stride;
  Panels<const void> b;
  Update<T> c;
  const Merge<T>* merge = nullptr;
  /// Only `multiply` takes it, and then with no Lookahead.
  const Repeat* repeat = nullptr;
};

/// A panel of B that is yet to be packed: where each vector of its first row lies.
struct Unpacked {
  const void* vectors[4];
  Index row_stride;
};

/// How a row of complex numbers z becomes two rows of real ones: w = turn·z, and then i·w.
template <class T>
struct Expansion {
  Factor<T> turn;
  /// Take the conjugate of z.
  bool conjugate;
  /// The second row is -i·w.
  bool backwards;
};

/// A sum or difference of one to four blocks of a matrix, whose rows are `stride` elements apart.
template <class T>
struct Blend {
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
struct Share {
  T* data;
  Index row_stride;
  Index rows;
  Index cols;
  Factor<T> factor;
  T beta;
};

inline constexpr Index kMostSharedRows = 128;

/// All the blocks that one product goes to.
template <class T>
struct Shares {
  bool complex;
  int count;
  Share<T> each[Blend<T>::kMost];
};

template <class T>
struct DenseRoutines {
  /// Writes rows x cols of a blend by rows, or adds them to what is there. It may write on to the
  /// end of a row's last vector.
  using Mix = void (*)(const Blend<T>& blend, Index rows, Index cols, T* to, Index stride,
                       bool add);

  /// The routines that read or write one storage type. Those that a target lacks are null.
  struct ForType {
    /// Register tiles over the whole block. B of another type than `T` must be padded to whole
    /// vectors. `ahead` may be null.
    void (*multiply)(const Block<T>& block, Lookahead* ahead);
    /// One chunk, reading a row-major B a few whole rows at a time. A's stride is kChunkStride,
    /// and `partial` has room for m x (kChunkStride + n + stream_width) numbers.
    void (*stream)(const Block<T>& block, T* partial);
    /// `column` for a whole panel, which it fills from `source` as it goes.
    void (*column_packing)(const Block<T>& block, const Unpacked& source, Lookahead& ahead);
    /// Dot products. Here `b` holds Bᵀ, row-major.
    void (*dot)(const Block<T>& block);
    /// The same for a row-major B of two columns, with no gaps.
    void (*dot_pairs)(const Block<T>& block);
    /// Copies to `T`. It pads each row with zeros to whole vectors if `pad` is set.
    void (*widen)(const Strided<const void>& from, Index rows, Index cols, const Packing<T>& to,
                  bool pad);
    /// Rounds a row-major matrix of `T`.
    void (*narrow)(const T* from, Index stride, Index rows, Index cols, Strided<void> to);
    Mix mix;
  };

  ForType for_type[kRealTypes];
  /// For pairs of `T`. It has `multiply`, `column_packing` and `mix`.
  ForType for_complex;
  /// One chunk, and at most column_width columns. B is one packed panel of that width, and Aᵀ is
  /// packed in panels of column_panel_rows, `a_stride` apart.
  void (*column)(const Block<T>& block, Lookahead& ahead);
  void (*column_complex)(const Block<T>& block, Lookahead& ahead);
  /// Applies `chunks` consecutive matrices of sums, each rows x cols and `chunk_stride` apart.
  void (*add_chunks)(const T* sums, Index stride, Index chunk_stride, Index chunks, Index rows,
                     Index cols, const Update<T>& c);
  /// `column`, for any depth and at most kMostSharedRows rows, with `shares` in place of the
  /// block's C. It prefetches what follows its panel of B.
  void (*column_shared)(const Block<T>& block, const Shares<T>& shares, Lookahead& ahead);

  // These take complex numbers as pairs of `T`. Columns and strides count real numbers.

  /// Applies `rows` rows of C from twice as many of sums, which are padded to whole vectors.
  void (*merge)(const T* sums, Index stride, Index rows, Index cols, const Merge<T>& how,
                const Update<T>& c);
  /// Expands each of `rows` even rows into itself and the one after, on to the end of its last
  /// vector.
  void (*expand)(T* x, Index stride, Index rows, Index cols, const Expansion<T>& how);
  void (*scale)(T* x, Index stride, Index rows, Index cols, Factor<T> factor);

  CLIFFLESS_INLINE const ForType& operator[](DType dtype) const {
    return dtype >= DType::c64 ? for_complex : for_type[static_cast<int>(dtype)];
  }
};

/// The register tiles, for the drivers and the cost model. Widths count elements.
struct Geometry {
  int lanes;
  int tile_rows;
  int panel_width;
  int column_rows;
  int column_panel_rows;
  int column_width;
  int stream_rows;
  int stream_width;
  int dot_rows;
  int quant_width;
  /// The L2 of the target's CPUs, as a multiple of the nominal one.
  int l2_scale;

  /// The rows of weights in a packed panel.
  CLIFFLESS_INLINE int packed_width(DType weights) const {
    return weights >= DType::q4_0 ? lanes : panel_width;
  }

  friend bool operator==(const Geometry&, const Geometry&) = default;
};

struct QuantRoutines;
struct ElementRoutines;

struct Target {
  Isa isa;
  /// What the CPU must run: `isa`, except where a test builds an emulation.
  Isa needs;
  Geometry f32_geometry;
  Geometry f64_geometry;
  DenseRoutines<float> f32;
  DenseRoutines<double> f64;
  const QuantRoutines* quant;
  const ElementRoutines* elements;
  /// See kernels/probes.hpp.
  float (*probe_fma)(Index count, float seed);
  float (*probe_read)(const float* data, Index bytes);

  template <class T>
  CLIFFLESS_INLINE const DenseRoutines<T>& routines() const {
    if constexpr (sizeof(T) == sizeof(float)) {
      return f32;
    } else {
      return f64;
    }
  }
  CLIFFLESS_INLINE const Geometry& geometry(DType compute) const {
    return compute == DType::f64 || compute == DType::c128 ? f64_geometry : f32_geometry;
  }
};

extern const Target kScalarTarget;
extern const Target kNeonTarget;
extern const Target kNeonDotTarget;
extern const Target kAvx2Target;
extern const Target kAvx512Target;
extern const Target kAvx512VnniTarget;

}  // namespace cliffless::cpu
