// Blocks to and from f32, a row at a time. `count` is a number of weights, in whole blocks.
#pragma once

#include <cstddef>

#include "core/arithmetic.hpp"
#include "formats/blocks.hpp"

namespace cliffless::formats {

Layout layout_of(DType format);

/// Bit for bit as the gguf package does it.
void dequantize_row(DType format, const std::byte* blocks, Index count, float* weights);

using QuantizeRow = void (*)(const float* weights, Index count, std::byte* blocks);

/// Null for a format that can only be read. The weights must be finite.
QuantizeRow quantizer_for(DType format);

/// In quantize_k.cpp.
void quantize_q4_k(const float* weights, Index count, std::byte* blocks);
void quantize_q5_k(const float* weights, Index count, std::byte* blocks);
void quantize_q6_k(const float* weights, Index count, std::byte* blocks);

}  // namespace cliffless::formats
