#include "gpu/weights.hpp"

#include <cstring>

#include "core/extent.hpp"
#include "formats/codec.hpp"
#include "gpu/transfer.hpp"
#include "platform/buffer.hpp"

namespace cliffless::gpu {
namespace {

template <bool kPacks, std::size_t kBytes>
void move_fields(std::byte* in_row, std::byte* in_panel, Index count) {
  for (Index i = 0; i < count; ++i, in_row += kBytes, in_panel += kPanelRows * kBytes)
    std::memcpy(kPacks ? in_panel : in_row, kPacks ? in_row : in_panel, kBytes);
}

/// Copies between `w` in host memory and its packed form there.
template <bool kPacks>
void rearrange(const View& w, std::byte* packed) {
  if (!is_quantized(w.dtype)) {
    const View rows(packed, w.dtype, w.shape);
    return kPacks ? copy_elements(w, rows) : copy_elements(rows, w);
  }
  if (w.rank() == 3) {
    const Dims shape{w.shape[1], w.shape[2]};
    for (Index i = 0; i < w.shape[0]; ++i) {
      rearrange<kPacks>(
          {static_cast<const std::byte*>(w.data) + bytes_of(w.dtype, i * w.strides[0]),
           w.dtype,
           shape,
           {w.strides[1], w.strides[2]}},
          packed + i * packed_bytes(w.dtype, shape));
    }
    return;
  }
  const formats::Layout layout = formats::layout_of(w.dtype);
  const Index size = size_of(w.dtype);
  const Index row_bytes = bytes_of(w.dtype, w.shape[1]);
  for (Index row = 0; row < w.shape[0]; ++row) {
    const Index lane = row % kPanelRows;
    std::byte* block =
        static_cast<std::byte*>(const_cast<void*>(w.data)) + bytes_of(w.dtype, row * w.strides[0]);
    std::byte* words = packed + (row - lane) * row_bytes;
    for (Index at = 0; at < row_bytes; at += size, block += size, words += kPanelRows * size) {
      move_fields<kPacks, 4>(block + layout.words_at, words + 4 * lane, layout.words);
      (layout.head_bytes == 1 ? move_fields<kPacks, 1>
                              : move_fields<kPacks, 2>)(block + layout.heads_at,
                                                        words + 4 * kPanelRows * layout.words +
                                                            layout.head_bytes * lane,
                                                        layout.heads);
    }
  }
}

std::span<std::byte> bytes_in(const Buffer& buffer) {
  return {buffer.data(), static_cast<std::size_t>(buffer.size())};
}

}  // namespace

Index packed_bytes(DType dtype, const Dims& shape) {
  const Index rows = round_up(shape[shape.size() - 2], is_quantized(dtype) ? kPanelRows : 1);
  return bytes_of(dtype, (shape.size() == 3 ? shape[0] : 1) * rows * shape.back());
}

Handle pack_weights(Stream& stream, const View& w) {
  if (is_empty(w.shape)) return nullptr;
  if (w.device.kind != Device::Kind::cpu) {
    const Extent extent = byte_extent_of(w);
    const Buffer copy(extent.count);
    stream.read(w.data, w.offset + extent.first, bytes_in(copy));
    return pack_weights(stream, View(copy.data() - extent.first, w.dtype, w.shape, w.strides));
  }
  const Index bytes = packed_bytes(w.dtype, w.shape);
  if (!is_quantized(w.dtype) && w.strides == contiguous_strides(w.shape))
    return stream.allocate(bytes, w.data);
  const Buffer packed(bytes);
  std::memset(packed.data(), 0, bytes);
  rearrange<true>(w, packed.data());
  return stream.allocate(bytes, packed.data());
}

void unpack_weights(Stream& stream, const void* memory, const View& w) {
  const Buffer packed(packed_bytes(w.dtype, w.shape));
  stream.read(memory, 0, bytes_in(packed));
  rearrange<false>(w, packed.data());
}

}  // namespace cliffless::gpu
