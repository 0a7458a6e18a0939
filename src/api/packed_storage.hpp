#pragma once

#include <cliffless/linear.hpp>
#include <string>

#include "core/front_ends.hpp"
#include "gpu/device.hpp"
#include "platform/buffer.hpp"

namespace cliffless {

struct PackedMatrix::Storage {
  DType dtype;
  Dims shape;
  Index bytes;
  /// On the CPU: laid out as cpu/dense/panels.hpp or cpu/quant/routines.hpp says, for the best
  /// target. The matrices of a stack are equal parts.
  Buffer panels{};
  /// Or else these. On a device: as gpu/weights.hpp says.
  gpu::Handle memory{};
  std::optional<gpu::Home> home{};

  const void* data() const { return memory ? memory.get() : panels.data(); }
};

/// What `pack` would take on the CPU.
CLIFFLESS_FOR_FRONT_ENDS Index packed_size(DType dtype, const Dims& shape);

/// `pack` for the CPU, into that many bytes, which outlive the result. `w` has been checked.
CLIFFLESS_FOR_FRONT_ENDS PackedMatrix pack_into(const View& w, std::byte* memory,
                                                Executor* executor, int threads);

/// Writes the blocks of some rows of a quantized matrix that is packed for the CPU, one after
/// another. It throws std::out_of_range for a row that is not there.
void unpack_rows(const PackedMatrix& packed, std::span<const Index> rows, std::byte* blocks);

/// Names the layout of packed weights, such as "cpu/pairs32". It differs among CPUs and kinds of
/// device.
std::string packed_layout(DType dtype, Device device);

/// Packed weights whose bytes a framework holds, and may have copied or moved. They must outlive
/// the result.
PackedMatrix borrow_packed(const View& bytes, DType dtype, const Dims& shape,
                           std::string_view layout);

}  // namespace cliffless
