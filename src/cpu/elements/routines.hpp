// What one instruction set gives the drivers of conversion, softmax and activations.
#pragma once

#include <cstddef>

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"

namespace cliffless::cpu {

/// Rows of adjacent elements, `stride` elements apart.
template <class Void>
struct Rows {
  Void* data;
  Index stride;
};

struct ConvertFlags {
  bool saturate = false;
  /// Store past the caches. The caller must then `fence`.
  bool non_temporal = false;
  /// The source is a copy in the cache: nothing overwrites it, and several streams gain nothing.
  bool staged = false;
  /// The rest is from the CPU's model. The stretches of a long row that take turns.
  std::uint8_t streams = 1;
  bool prefetch_into_l1 = false;
  /// In bytes, on both sides; or 0 for no prefetches.
  std::int16_t prefetch_distance = 0;
};

/// Memory to prefetch during arithmetic: runs of `bytes`, `stride` apart, taken at `step` bytes for
/// every kSoftmaxGroup vectors of a line.
struct Upcoming {
  const std::byte* first;
  Index stride;
  Index bytes;
  Index step;
};

/// The working copy of some softmaxes: `count` lines of `vectors` vectors each, `stride` elements
/// apart. Along rows, a line is one softmax, padded with -inf. Across them, each lane of a line is.
template <class T>
struct Lines {
  T* values;
  Index stride;
  Index count;
  Index vectors;
};

/// With line-wide vectors, a transposition with a side this short picks lanes and needs no squares.
inline constexpr int kMostPicked = 8;

/// The rows that `ElementRoutines::transpose` takes at once, for elements of `size` bytes.
CLIFFLESS_INLINE constexpr Index transposed_band(Index size) { return size == 1 ? 16 : 8; }

/// Vectors whose exponentials go along together.
inline constexpr int kSoftmaxGroup = 4;
/// Each lane adds at most this many terms before that sum joins an f64 total. It fixes a result's
/// bits.
template <class T, bool kPrecise>
inline constexpr Index kSoftmaxRun = kPrecise && sizeof(T) == sizeof(float) ? 8 : 128;

/// `T` is the type of the arithmetic. Tables are indexed by [across], [log] or [precise].
template <class T>
struct SoftmaxRoutines {
  /// Both are null for a type that has to be converted on the way. Along rows, `cols` is a vector
  /// at least.
  struct ForType {
    /// Fills the lines, and writes a vector for each with the greatest value of each softmax.
    void (*load)(Rows<const void> from, Index rows, Index cols, const Lines<T>& to, T* peaks);
    /// Writes value · (a + b), or for log value · a + b, where each line has a vector of a and then
    /// one of b.
    void (*store)(const Lines<T>& from, const T* factors, bool log, Index rows, Index cols,
                  Rows<void> to);
  };

  ForType for_type[2][kRealTypes];
  /// Replaces x by a multiple of exp(x - peak), or for log by x - peak. `sums` gets two numbers for
  /// each lane of a line: first all its sums, then for log its counts of peaks, which those leave
  /// out.
  void (*exponentiate[2][2])(const Lines<T>& lines, const T* peaks, bool zero_masked, double* sums,
                             const Upcoming (&upcoming)[2]);
  void (*make_factors[2][2])(const double* sums, Index lines, T* factors);
  /// It moves whole squares, so both sides need room for that. Rows may be closer than a square is
  /// wide: what is written beyond a row is then overwritten by the next.
  void (*transpose)(Rows<const T> from, Index rows, Index cols, Rows<T> to);
};

inline constexpr Index kActivationUnit = 32;

struct ElementRoutines {
  /// Of f32.
  int lanes;
  bool non_temporal;
  /// [from][to] by float_index. Rows are at least 4·lanes long. Source and destination are apart,
  /// or the same elements.
  void (*convert[kFloatTypes][kFloatTypes])(Rows<const void> from, Index rows, Index cols,
                                            Rows<void> to, ConvertFlags flags);
  /// By the logarithm of an element's size. It needs a band of rows, and a vector of columns.
  void (*transpose[4])(Rows<const void> from, Index rows, Index cols, Rows<void> to);
  void (*fence)();
  SoftmaxRoutines<float> f32;
  SoftmaxRoutines<double> f64;
  /// By Activation: writes that of each sum, times its factor if there are any. `count` is a
  /// multiple of kActivationUnit, and `to` may be either input.
  void (*activate[5])(const float* sums, const float* factors, Index count, float* to);

  /// Whether a vector is a whole cache line.
  CLIFFLESS_INLINE bool line_wide() const { return lanes * Index{sizeof(float)} == kCacheLine; }

  template <class T>
  CLIFFLESS_INLINE const SoftmaxRoutines<T>& in() const {
    if constexpr (sizeof(T) == sizeof(float)) {
      return f32;
    } else {
      return f64;
    }
  }
};

extern const ElementRoutines kScalarElements;
extern const ElementRoutines kNeonElements;
extern const ElementRoutines kAvx2Elements;
extern const ElementRoutines kAvx512Elements;

}  // namespace cliffless::cpu
