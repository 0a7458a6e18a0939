#include "cpu/quant/panels.hpp"

#include <cstring>

#include "cpu/dense/costs.hpp"
#include "formats/codec.hpp"
#include "platform/parallel.hpp"

namespace cliffless::cpu {
namespace {

/// Calls visit(first row, rows) for each panel.
void for_each_panel(const Target& target, const Dims& shape, const Context& context, int threads,
                    FunctionRef<void(Index, Index)> visit) {
  if (shape[1] == 0) return;
  const Index lanes = target.lanes();
  const Index each = ceil_div(1 << 18, lanes * shape[1]) * lanes;
  parallel_for(context, ceil_div(shape[0], each), threads, [&](Index task) {
    for (Index row = task * each; row < lesser(shape[0], (task + 1) * each); row += lanes) {
      visit(row, lesser(shape[0] - row, lanes));
    }
  });
}

}  // namespace

void interleave_chunk(const Product& block, Index j, Index k, std::byte* panel,
                      const std::byte* upcoming, bool half_pace) {
  const DType format = block.b.dtype;
  block.target->quant->formats[format].interleave(
      block.b.from(k, j).data, bytes_of(format, block.b.col_stride),
      lesser(block.n - j, block.lanes()), lesser(block.k - k, kChunk), panel,
      {upcoming, half_pace, bytes_of(format, kChunk)});
}

void expand_columns(const Product& chunk, Index first, Index count, float* to, Index width) {
  const QuantRoutines::ForFormat& routines = chunk.target->quant->formats[chunk.b.dtype];
  DecodedPanel packed;
  DecodedPanel decoded;
  for (Index j = 0; j < count; j += chunk.lanes()) {
    const std::byte* panel = chunk.b.from(0, first + j).data;
    if (!chunk.packed) {
      routines.interleave(panel, bytes_of(chunk.b.dtype, chunk.b.col_stride),
                          lesser(chunk.n - first - j, chunk.lanes()), chunk.k, packed.bytes,
                          {packed.bytes});
    }
    routines.decode(chunk.packed ? panel : packed.bytes, chunk.k, decoded.bytes);
    routines.expand(decoded.bytes, chunk.k, to + j, width);
  }
}

double decode_cost(const Product& part) {
  const Coefficients& cost = part.model->cost;
  return to_double(ceil_div(part.n, part.lanes())) * to_double(part.k) *
         (cost.decoded_step * part.target->quant->formats[part.b.dtype].decode_work +
          (part.packed ? 0 : cost.interleaved_step));
}

void pack_quantized(const Target& target, const View& w, std::byte* panels, const Context& context,
                    int threads) {
  const Index row_bytes = bytes_of(w.dtype, w.strides[0]);
  for_each_panel(target, w.shape, context, threads, [&](Index row, Index rows) {
    const std::byte* from = static_cast<const std::byte*>(w.data) + row * row_bytes;
    target.quant->formats[w.dtype].interleave(from, row_bytes, rows, w.shape[1],
                                              panels + bytes_of(w.dtype, row * w.shape[1]),
                                              {from + rows * row_bytes});
  });
}

void unpack_row(const Target& target, DType format, const std::byte* panels, Index row, Index depth,
                std::byte* to) {
  const formats::Layout layout = formats::layout_of(format);
  const Index lanes = target.lanes();
  const Index lane = row % lanes;
  for (Index k = 0; k < depth; k += block_size(format), to += size_of(format)) {
    const std::byte* words = panels + bytes_of(format, (row - lane) * depth + k * lanes);
    const std::byte* heads = words + 4 * lanes * layout.words;
    for (Index i = 0; i < layout.words; ++i)
      std::memcpy(to + layout.words_at + 4 * i, words + 4 * (i * lanes + lane), 4);
    for (Index i = 0; i < layout.heads; ++i) {
      std::memcpy(to + layout.heads_at + 2 * i, heads + (i * lanes + lane) * layout.head_bytes,
                  layout.head_bytes);
    }
  }
}

void unpack_quantized(const Target& target, const std::byte* panels, const MutableView& w,
                      const Context& context, int threads) {
  for_each_panel(target, w.shape, context, threads, [&](Index first, Index rows) {
    for (Index row = first; row < first + rows; ++row) {
      unpack_row(target, w.dtype, panels, row, w.shape[1],
                 static_cast<std::byte*>(w.data) + bytes_of(w.dtype, row * w.strides[0]));
    }
  });
}

}  // namespace cliffless::cpu
