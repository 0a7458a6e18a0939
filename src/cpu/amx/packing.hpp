// Copies blocks of the operands into the forms that a MatrixKernel takes. Each function notes the
// least exponent (dense/subnormals.hpp) of each band or panel.
#pragma once

#include <algorithm>

#include "cpu/amx/routines.hpp"
#include "cpu/dense/product.hpp"

namespace cliffless::cpu {

/// The words in a row of A, or a column of B, of whole steps.
inline Index padded_words(Index depth) { return round_up(depth, kMatrixStep) / 2; }
/// From one packed row of A to the next: an odd number of lines, which spreads them over all sets.
inline Index band_stride(Index depth) { return padded_words(depth) | kMatrixTile; }

/// Fills a panel of `depth` terms with zeros, to the end of its last step.
inline void pad_panel(float* panel, Index depth) {
  std::fill(panel + ceil_div(depth, 2) * kMatrixSquare, panel + padded_words(depth) * kMatrixSquare,
            0.0F);
}

/// Whether the kernel reads B where it lies. It would read past the end of a ragged panel.
inline bool reads_b_in_place(const Product& block) {
  return block.b_is_paired() && block.k % kMatrixStep == 0;
}

/// The numbers that these functions may need at `wide`: a chunk of a band and of a panel, in f32.
inline constexpr Index kWideRoom = kMatrixSquare * (kChunkStride + kChunk);

void pack_bands(const Product& block, float* to, std::uint8_t* exponents, float* wide);
/// It only notes the exponents of a B that is read in place.
void pack_square_panels(const Product& block, float* to, std::uint8_t* exponents);

/// Adds a product of at most one square to `sums`, from the operands as they were given.
void multiply_widened(Product square, float* sums, float* wide);

}  // namespace cliffless::cpu
