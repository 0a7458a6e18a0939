#pragma once

#include <cliffless/export.hpp>
#include <cliffless/options.hpp>
#include <cliffless/view.hpp>

namespace cliffless {

/// Weights of shape (N, K) in a block format, in memory that someone else owns. It is a View,
/// so `linear` and `pack` take it; a quantized tensor of a Model is such a view already. Shapes and
/// strides count weights: rows are contiguous, and they and their strides are whole blocks.
struct QuantizedMatrix : View {
  QuantizedMatrix(const void* blocks, DType format, const Dims& extents)
      : View(blocks, format, extents) {}
};

/// The bytes of a quantized tensor with no gaps.
CLIFFLESS_API std::int64_t quantized_bytes(DType format, const Dims& shape);

/// Encodes real weights of shape (..., K) in the format of `blocks`, which has the same shape:
/// q4_0 to q8_0, q2_k to q6_k, iq4_nl, iq4_xs, mxfp4, nvfp4 or fp8. A weight that is not finite, or
/// too large for the format's scales, is an error, which may leave `blocks` partly written.
CLIFFLESS_API void quantize(const View& w, const MutableView& blocks, const Options& options = {});

/// The same with the least sum of importance[k] · error², as llama.cpp's importance matrices ask.
/// That has shape (K), or (E, K) for a stack of experts.
CLIFFLESS_API void quantize(const View& w, const MutableView& blocks, const View& importance,
                            const Options& options);

/// Writes the weights' f32 values, rounded to the type of `w`, which has the same shape.
CLIFFLESS_API void dequantize(const View& blocks, const MutableView& w,
                              const Options& options = {});

}  // namespace cliffless
