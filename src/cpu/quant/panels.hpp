// Panels of quantized weights, as routines.hpp lays them out.
#pragma once

#include "cpu/dense/family.hpp"
#include "cpu/quant/routines.hpp"

namespace cliffless::cpu {

/// Room for one decoded chunk of the widest panel.
struct alignas(kCacheLine) DecodedPanel {
  std::byte bytes[16 * kDecodedRowBytes];
};

/// Packs the chunk from term `k` of the panel at column `j`. No format is larger packed than
/// decoded. Too many rows are read at once for the hardware to follow, so it prefetches their next
/// chunk, and from `upcoming` as `Interleaving` says.
void interleave_chunk(const Product& block, Index j, Index k, std::byte* panel,
                      const std::byte* upcoming, bool half_pace);

/// Writes `count` columns of B from column `first` as f32, in rows `width` apart. The product is at
/// most one chunk deep.
void expand_columns(const Product& chunk, Index first, Index count, float* to, Index width);

/// Cycles to decode a product's B.
double decode_cost(const Product& part);

void pack_quantized(const Target& target, const View& w, std::byte* panels, const Context& context,
                    int threads);
/// The blocks of one row of a packed matrix.
void unpack_row(const Target& target, DType format, const std::byte* panels, Index row, Index depth,
                std::byte* to);
void unpack_quantized(const Target& target, const std::byte* panels, const MutableView& w,
                      const Context& context, int threads);

}  // namespace cliffless::cpu
