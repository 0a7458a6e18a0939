// Panels of quantized weights, as routines.hpp lays them out.
#pragma once

#include "cpu/dense/family.hpp"
#include "cpu/quant/routines.hpp"

namespace cliffless::cpu {

/// Room for one decoded chunk of the widest panel.
struct alignas(kCacheLine) DecodedPanel {
  std::byte bytes[16 * kDecodedRowBytes];
};

/// Decodes the panel of B at column `j`, in a product that is at most one chunk deep. Weights that
/// are not packed are interleaved on the way.
void decode_panel(const Product& chunk, Index j, std::byte* decoded);

/// Writes `count` columns of the same from column `first` as f32, in rows `width` apart.
void expand_columns(const Product& chunk, Index first, Index count, float* to, Index width);

/// Cycles to decode a product's B.
double decode_cost(const Product& part);

void pack_quantized(const Target& target, const View& w, std::byte* panels, const Context& context,
                    int threads);
void unpack_quantized(const Target& target, const std::byte* panels, const MutableView& w,
                      const Context& context, int threads);

}  // namespace cliffless::cpu
