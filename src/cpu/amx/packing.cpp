#include "cpu/amx/packing.hpp"

#include "cpu/dense/packing.hpp"
#include "cpu/quant/panels.hpp"

namespace cliffless::cpu {
namespace {

/// From any strides, by way of f32.
int gather_band(const Product& band, float* to, Index stride, float* rows) {
  int least = kNoExponent;
  for (Index k = 0; k < band.k; k += kChunk) {
    const Index depth = lesser(band.k - k, kChunk);
    read_into(band, band.a.from(0, k), band.m, depth, rows, kChunkStride, true);
    least = std::min(least, (*band.kernel->pair_packing)[DType::f32].rows(
                                {rows, kChunkStride, 1}, band.m, depth, {to + k / 2, stride}));
  }
  return least;
}

int decode_panel(const Product& panel, float* to) {
  const auto decode = panel.kernel_as<MatrixKernel>().decode[panel.b.dtype];
  const Prefetch how{panel.model->prefetch.quantized, panel.model->prefetch.into_l1};
  int least = kNoExponent;
  for (Index j = 0; j < panel.n; j += kMatrixTile) {
    if (panel.packed) {
      least = std::min(least, decode(panel.b.from(0, j).data, panel.k, how, to + j));
      continue;
    }
    DecodedPanel packed;
    for (Index k = 0; k < panel.k; k += kChunk) {
      interleave_chunk(panel, j, k, packed.bytes, packed.bytes, true);
      least = std::min(least, decode(packed.bytes, lesser(panel.k - k, kChunk), {},
                                     to + k / 2 * kMatrixSquare + j));
    }
  }
  return least;
}

}  // namespace

void pack_bands(const Product& block, float* to, std::uint8_t* exponents, float* wide) {
  const Index stride = band_stride(block.k);
  for (Index i = 0; i < block.m; i += kMatrixSquare, to += kMatrixSquare * stride) {
    const Product band = block.tile(i, 0, kMatrixSquare, block.n);
    const auto copy = (*band.kernel->pair_packing)[band.a.dtype].rows;
    *exponents++ = copy != nullptr && band.a.col_stride == 1
                       ? copy(band.a.strided(), band.m, band.k, {to, stride})
                       : gather_band(band, to, stride, wide);
  }
}

void pack_square_panels(const Product& block, float* to, std::uint8_t* exponents) {
  const Index panels = ceil_div(block.n, kMatrixSquare);
  const Index stride = padded_words(block.k) * kMatrixSquare;
  if (reads_b_in_place(block)) {
    std::copy_n(block.least_exponents + block.first_column / kMatrixSquare, panels, exponents);
    return;
  }
  // The rows of a row-major B are read whole, for all its panels at once.
  const bool by_rows = !block.packed && !block.quantized() && block.b.col_stride == 1;
  if (by_rows) {
    std::fill_n(
        exponents, panels,
        (*block.kernel->pair_packing)[block.b.dtype].panels(
            block.b.strided(), block.k, block.n, {to, kMatrixSquare, stride, kMatrixSquare}));
  }
  for (Index j = 0; j < block.n; j += kMatrixSquare, to += stride) {
    pad_panel(to, block.k);
    if (by_rows) continue;
    const Product panel = block.tile(0, j, block.m, kMatrixSquare);
    *exponents++ = block.quantized() ? decode_panel(panel, to) : pack_b(panel, 0, panel.n, to);
  }
}

void multiply_widened(Product square, float* sums, float* wide) {
  const auto multiply = square.kernel_as<MatrixKernel>().multiply_widened;
  // Its panels are as wide as a square.
  square.kernel = &square.target->f32.gemm;
  float* a = wide;
  float* b = wide + kMatrixSquare * kChunkStride;
  for (Index k = 0; k < square.k; k += kChunk) {
    const Product chunk = square.slice(k, kChunk);
    pack_rows(chunk, chunk.a, chunk.m, chunk.k, a);
    chunk.quantized() ? expand_columns(chunk, 0, chunk.n, b, kMatrixSquare)
                      : void(pack_b(chunk, 0, chunk.n, b));
    multiply(a, chunk.m, b, chunk.k, sums);
  }
}

}  // namespace cliffless::cpu
