#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {

double prefetch_b_cost(const Product& whole, Index rows, Index cols) {
  const double far = distance(whole.b, whole.k, whole.n);
  if (!whole.packed && !whole.quantized()) return prefetch_cost(whole.b, rows, cols, far);
  return kPrefetchSlowdown * far * real(bytes_of(whole.b.dtype, rows * cols));
}

double copy_b_cost(const Product& part, Index rows) {
  return copy_cost(part, part.packed ? Matrix{nullptr, part.b.dtype, 0, 1} : part.b, rows, part.n);
}

double copy_cost(const Product& product, const Matrix& matrix, Index rows, Index cols) {
  const Index lanes = product.geometry().lanes;
  const double vectors = real(ceil_div(cols, lanes));
  const double call = 50;
  if (matrix.col_stride == 1)
    return call + real(rows) * (1.3 * vectors + (cols % lanes != 0 ? 3 : 0));
  if (matrix.row_stride == 1 && rows > 1) return call + 3 * vectors * real(round_up(rows, lanes));
  return call + real(rows) * (1.5 * real(cols) + 4 * vectors);
}

double multiply_cost(const Product& part, bool widens_b) {
  const Geometry& g = part.geometry();
  const Index vectors = ceil_div(part.n, g.lanes);
  const double bands = real(ceil_div(part.m, g.tile_rows));
  const double tiles = real(ceil_div(part.n, g.panel_width));
  const double rows = real(part.m) / bands;
  const double fmas = rows * real(vectors) / 2;
  const double loads = (real(vectors) + rows * tiles) / 2;
  const double step = std::max({fmas + (widens_b ? 0.2 * real(vectors) : 0), 1.35 * loads, 4.0});
  const double update = 12 * tiles + 2 * fmas + (part.n % g.lanes != 0 ? 3 * rows : 0);
  // The first tile of a band brings its rows of A into L1.
  const double first = 0.02 * real(part.m * part.sum_size()) * real(part.k);
  return first + bands * (step * real(part.k) + update * real(ceil_div(part.k, kChunk)) + 30);
}

}  // namespace cliffless::cpu
