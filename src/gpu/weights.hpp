// Packed weights on a device. Real ones are rows with no gaps. Quantized ones are panels of
// kPanelRows rows, the last padded with zeros. A panel holds its rows' first blocks, then their
// second ones, and so on; within those, each word and then each head (formats/format.hpp) stands
// for all the rows together. So neighbouring threads or lanes take neighbouring rows, read
// neighbouring words, and decode them alike. The matrices of a stack follow one another.
#pragma once

#include "gpu/device.hpp"

namespace cliffless::gpu {

inline constexpr Index kPanelRows = 32;

Index packed_bytes(DType dtype, const Dims& shape);

/// `w` is in host memory, or in the stream's context.
Handle pack_weights(Stream& stream, const View& w);

/// `w` is in host memory, and not empty.
void unpack_weights(Stream& stream, const void* memory, const View& w);

}  // namespace cliffless::gpu
