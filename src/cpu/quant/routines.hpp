// What one instruction set gives the drivers for quantized weights.
//
// Weights are used in panels of as many rows as an f32 vector has lanes. A packed panel holds its
// rows' blocks interleaved: each word of a block as one vector, then each head as a run of one from
// each row. That is a permutation of the file's bytes, and every lane sums an output of its own.
// A chunk of a panel is decoded into L1 as one byte a weight with f32 scales, and a few kernels
// that know nothing of formats multiply by that. A few rows take it straight from registers.
#pragma once

#include <cstddef>

#include "cpu/target.hpp"

namespace cliffless::cpu {

/// The panels that the kernels take at once.
inline constexpr int kQuantPanels = 4;
/// The size of a decoded chunk of one panel, for each of its rows.
inline constexpr Index kDecodedRowBytes = kChunk + 2 * (kChunk / 16) * Index{sizeof(float)};

/// A chunk of one row of activations, rounded to 8 bits in blocks of 32.
struct RoundedChunk {
  std::int8_t codes[kChunk];
  float scales[kChunk / 32];
  /// What the offset of each group of weights multiplies. See Int8.
  float sums[kChunk / 16];
};

/// Places in kQuantPanels panels.
struct PanelPointers {
  const std::byte* at[kQuantPanels];
  /// For a kernel that decodes in registers.
  Prefetch prefetch;
};

/// Weights to prefetch while a chunk is multiplied: `bytes` from each place. A burst of prefetches
/// would stall, so they are spread over all the arithmetic.
struct NextWeights {
  PanelPointers first;
  Index bytes;
};

/// What to prefetch while a panel is interleaved.
struct Interleaving {
  /// As many bytes as the panel has, or half as many.
  const std::byte* upcoming;
  bool half_pace = false;
  /// Into L1, this far ahead in the panel's own rows.
  Index lead = 0;
};

/// Something for each quantized format.
template <class ForFormat>
struct ByFormat {
  ForFormat each[kQuantFormats];

  CLIFFLESS_INLINE constexpr ForFormat& operator[](DType format) {
    return each[static_cast<int>(format) - static_cast<int>(DType::q4_0)];
  }
  CLIFFLESS_INLINE const ForFormat& operator[](DType format) const {
    return each[static_cast<int>(format) - static_cast<int>(DType::q4_0)];
  }
};

// Below, `depth` is a number of weights in each row, in whole blocks, and at most kChunk unless
// noted. `multiply` takes `m` rows and kQuantPanels decoded panels, to a row-major matrix of sums.

/// f32 activations times each weight's f32 value.
struct DequantizingKernel : MicroKernel {
  struct ForFormat {
    /// It replaces the sums, and adds as the dense kernels do. The rows of `a` are kChunkStride
    /// apart.
    void (*multiply)(const float* a, Index m, const std::byte* decoded, Index depth, float* sums,
                     const NextWeights& next);
    /// The same for one row and packed panels of any depth, with a row of sums for each chunk. Null
    /// for long blocks, whose unrolled loop would be too large.
    void (*multiply_row)(const float* a, const PanelPointers& panels, Index depth, float* sums);
  };
  ByFormat<ForFormat> formats;
};

/// Integer dot products with activations rounded to 8 bits, for the formats whose codes are
/// integers.
struct Int8Kernel : MicroKernel {
  struct ForFormat {
    void (*round)(const float* row, Index depth, RoundedChunk* to);
    /// It adds to the sums.
    void (*multiply)(const RoundedChunk* a, Index m, const std::byte* decoded, Index depth,
                     float* sums, const NextWeights& next);
    /// The same for at most `fused_rows`, and packed panels of any depth, which it decodes in
    /// registers. `a` has `m` rows for each chunk.
    void (*multiply_packed)(const RoundedChunk* a, Index m, const PanelPointers& panels,
                            Index depth, float* sums);
    int fused_rows;
    /// The instructions of a step, as a multiple of those for q4_0.
    float work;
  };
  ByFormat<ForFormat> formats;
  /// If not null, `multiply` takes rows that this has rearranged in place.
  void (*pair_rows)(RoundedChunk* a, Index m) = nullptr;
};

struct QuantRoutines {
  struct ForFormat {
    /// Makes a packed panel of any depth from at most a panel's `rows`, `row_bytes` apart.
    void (*interleave)(const std::byte* from, Index row_bytes, Index rows, Index depth,
                       std::byte* panel, const Interleaving& ahead);
    void (*decode)(const std::byte* panel, Index depth, std::byte* decoded);
    /// Writes one decoded panel as f32: a vector for each step of depth, `stride` apart.
    void (*expand)(const std::byte* decoded, Index depth, float* to, Index stride);
    /// The time of `decode`, as a multiple of the usual.
    int decode_work;
  };

  ByFormat<ForFormat> formats;
  DequantizingKernel dequantizing;
};

extern const QuantRoutines kScalarQuant;
extern const QuantRoutines kNeonQuant;
extern const QuantRoutines kAvx2Quant;
extern const QuantRoutines kAvx512Quant;

}  // namespace cliffless::cpu
