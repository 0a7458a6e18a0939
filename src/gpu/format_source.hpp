#pragma once

#include <cliffless/dtype.hpp>
#include <string>

namespace cliffless::gpu {

/// A quantized format's constants and its `decode`, for kernels/quantized.cl. They come from
/// running its decoder in formats/blocks.hpp on expressions in place of numbers. Empty for another
/// type.
std::string format_source(DType dtype);

/// The exact number, as source.
std::string literal(float value);
std::string literal(double value);

}  // namespace cliffless::gpu
