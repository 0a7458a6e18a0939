#pragma once

#include <cliffless/export.hpp>
#include <cliffless/options.hpp>
#include <cliffless/view.hpp>

namespace cliffless {

/// Weights of shape (N, K) in a GGUF block format, in memory that someone else owns. It is a View,
/// so `linear` and `pack` take it; a quantized tensor of a Model is such a view already. Shapes and
/// strides count weights: rows are contiguous, and they and their strides are whole blocks.
struct QuantizedMatrix : View {
  QuantizedMatrix(const void* blocks, DType format, const Dims& extents)
      : View(blocks, format, extents) {}
};

/// The bytes of a quantized tensor with no gaps.
CLIFFLESS_API std::int64_t quantized_bytes(DType format, const Dims& shape);

/// Encodes real weights of shape (..., K) in the format of `blocks`, which has the same shape:
/// q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k or q6_k. A weight that is not finite, or too large for
/// the format's f16 scales, is an error, which may leave `blocks` partly written.
CLIFFLESS_API void quantize(const View& w, const MutableView& blocks, const Options& options = {});

/// Writes the weights' f32 values, rounded to the type of `w`, which has the same shape.
CLIFFLESS_API void dequantize(const View& blocks, const MutableView& w,
                              const Options& options = {});

}  // namespace cliffless
