// What one instruction set gives the driver of attention. Each routine takes one block of keys for
// a panel of rows. A row is one query of one head.
#pragma once

#include <cstddef>

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"

namespace cliffless::cpu {

/// Keys are taken in blocks, whose sums join those of their segment in order; and so do segments'
/// the total. Both start at multiples of their length. They fix a result's bits.
inline constexpr Index kKeyBlock = 64;
inline constexpr Index kKeySegment = 512;
/// A tile of scores may reach this many keys past its block.
inline constexpr Index kKeyOverhang = 8;
inline constexpr Index kMostPanelRows = 48;

/// Numbers the types of keys and values for the tables below.
constexpr int cache_type(DType dtype) {
  return is_quantized(dtype) ? kRealTypes + (dtype == DType::q4_0 ? 1 : 0)
                             : static_cast<int>(dtype);
}
inline constexpr int kCacheTypes = cache_type(DType::q4_0) + 1;

/// Rows of keys or values, `stride` bytes apart.
struct ByteRows {
  const std::byte* data;
  Index stride;

  CLIFFLESS_INLINE const std::byte* operator[](Index row) const { return data + row * stride; }
};

/// Four cache lines, `apart` bytes from each other.
struct FourLines {
  const std::byte* first;
  Index apart;
};

/// What to fetch beside the arithmetic: `per_turn` entries with each kTurnSteps steps.
struct UpcomingLines {
  static constexpr int kTurnSteps = 4;

  const FourLines* next;
  const FourLines* end;
  Index per_turn;
  bool into_l1;
};

/// For the keys from `first` to before `end`, which count from the start of their block. In
/// `prefill` a key's scores are adjacent, and keys are a panel's rows apart. In `decode` a row's
/// are adjacent, and rows are kKeyBlock + kKeyOverhang apart, rounded up to a cache line.
struct Scores {
  float* data;
  Index rows;
  Index first;
  Index end;
  /// In `prefill`: each row's greatest.
  float* peaks;
};
inline constexpr Index kScoreRowStride = round_up(kKeyBlock + kKeyOverhang, 16);

/// Which of a block's keys each row sees. Arrays by rows, here and below, have whole vectors.
struct RowMasks {
  const float* first;
  const float* end;
  /// Null, or what is added, in the layout of the scores, and each row's factor for it.
  const float* bias;
  const float* slopes;
  /// A bias that is no greater hides its key.
  float hidden;
};

/// Softmaxes in progress: each row's greatest score so far, its Σ exp(score - peak), and the sum of
/// the values with those weights.
struct Running {
  float* peaks;
  float* sums;
  float* values;
  Index stride;

  CLIFFLESS_INLINE Running from(Index row) const {
    return {peaks + row, sums + row, values + row * stride, stride};
  }
};

struct AttentionRoutines {
  /// The routines of one kernel. Tables by type have f32 alone in `prefill`.
  struct Steps {
    /// scale · q·k. `keys` starts at the first key. In `prefill` the queries are transposed, a
    /// panel's rows wide; in `decode` they are `stride` apart, and `depth` is in whole vectors.
    void (*score[kCacheTypes])(const float* queries, Index stride, Index depth, float scale,
                               ByteRows keys, const Scores& scores, UpcomingLines& ahead);
    /// x becomes cap · tanh(x). `mask` must follow.
    void (*cap)(const Scores& scores, float cap);
    /// In `decode` it is also needed for a part of a block.
    void (*mask)(const Scores& scores, const RowMasks& masks);
    /// By whether it is precise. Scores become weights; peaks and sums are brought up to date; and
    /// each row gets the factor for its earlier values.
    void (*exponentiate[2])(const Scores& scores, const Running& running, float* factors);
    /// values = factor · values + the new ones by their weights. `cols` is in whole vectors.
    void (*weigh[kCacheTypes])(const Scores& weights, ByteRows values, Index cols,
                               const float* factors, const Running& running, UpcomingLines& ahead);
  };

  int lanes;
  /// The rows in a panel; and the tile of `weigh`.
  int panel;
  int mr;
  int nr;
  Steps decode;
  Steps prefill;
  /// q8_0 and q4_0 to f32.
  void (*dequantize[kCacheTypes])(ByteRows from, Index rows, Index cols, float* to, Index stride);
  bool (*is_finite[kCacheTypes])(ByteRows values, Index rows, Index cols);
  /// Adds a later part to a total. The part's values may be null, for zeros.
  void (*merge)(const Running& total, const Running& part, Index rows, Index cols);
  /// Divides the values by the sums.
  void (*normalize)(const Running& total, Index rows, Index cols);
};

}  // namespace cliffless::cpu
