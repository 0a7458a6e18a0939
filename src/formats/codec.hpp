// Blocks to and from f32, a row at a time. `count` is a number of weights, in whole blocks.
#pragma once

#include <cstddef>

#include "core/arithmetic.hpp"
#include "formats/blocks.hpp"

namespace cliffless::formats {

Layout layout_of(DType format);

/// Bit for bit as the gguf package does it.
void dequantize_row(DType format, const std::byte* blocks, Index count, float* weights);

/// `importance` is null, or has what each weight's squared error counts for: above 0, and at
/// most 1.
using QuantizeRow = void(const float* weights, const float* importance, Index count,
                         std::byte* blocks);

/// Null for a format that can only be read. The weights must be finite.
QuantizeRow* quantizer_for(DType format);

/// In quantize_k.cpp.
QuantizeRow quantize_q2_k, quantize_q3_k, quantize_q4_k, quantize_q5_k, quantize_q6_k,
    quantize_iq4_xs;
/// In quantize_floats.cpp.
QuantizeRow quantize_mxfp4, quantize_nvfp4, quantize_fp8;

}  // namespace cliffless::formats
