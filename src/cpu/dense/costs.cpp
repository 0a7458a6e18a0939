#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {

Weights weights_of(const Product& product) {
  if (product.target->isa < Isa::avx512) return {};
  // From two cores of a Xeon, model 207. `dot` and `short_runs` were fitted to 235 problems; the
  // others were set by comparing plans on a few.
  return {.dot = 1.3, .stream = 1.25, .dot_a = 1.7, .short_runs = 2.6, .in_place = 0.15};
}

double prefetch_b_cost(const Product& whole, Index rows, Index cols) {
  const double far = distance(whole.b, whole.k, whole.n);
  if (!whole.packed && !whole.quantized()) return prefetch_cost(whole.b, rows, cols, far);
  return kPrefetchSlowdown * far * real(bytes_of(whole.b.dtype, rows * cols));
}

double copy_b_cost(const Product& part, Index rows) {
  return copy_cost(part, part.packed ? Matrix{nullptr, part.b.dtype, 0, 1} : part.b, rows, part.n);
}

double copy_cost(const Product& product, const Matrix& matrix, Index rows, Index cols) {
  const Index lanes = greater(product.elements_in(product.geometry().lanes), 1);
  const double vectors = real(ceil_div(cols, lanes));
  const double call = 290.0;
  if (product.complex() && matrix.dtype != product.compute) return call + 2.0 * real(rows * cols);
  if (matrix.col_stride == 1)
    return call + real(rows) * (2.5 * vectors + (cols % lanes != 0 ? 7.6 : 0));
  if (matrix.row_stride == 1 && rows > 1) return call + 3.6 * vectors * real(round_up(rows, lanes));
  return call + real(rows) * (1.5 * real(cols) + 4.0 * vectors);
}

double in_place_slowdown(const Product& part, Index depth) {
  // A tile walks down B's columns. At a long stride prefetchers do not follow, at a round one its
  // lines crowd into a few cache sets, and at an odd one its loads straddle lines.
  const Index stride = std::abs(part.b.row_stride) * part.b.element_size();
  const Index alignment = lesser(stride & -stride, 4096);
  const bool spills = depth * part.n * part.b.element_size() > kL1Bytes;
  double more = !spills ? 0 : stride > 2048 ? 0.27 : 0.11;
  if (lesser(depth, kChunk) * greater(alignment, kCacheLine) > 2 * kL1Bytes)
    more += alignment < 2048 ? 0.11 : 0.71;
  if (stride <= 2048 && part.m > Index{4} * part.geometry().tile_rows)
    more *= weights_of(part).in_place;
  if (alignment < part.elements_in(part.geometry().lanes * part.sum_size()))
    more += spills ? 0.081 : 0.14;
  return 1 + more;
}

double multiply_cost(const Product& part, bool widens_b) {
  if (part.complex()) return multiply_cost(part.as_real(), false);
  const Geometry& g = part.geometry();
  const Index vectors = ceil_div(part.n, g.lanes);
  const double bands = real(ceil_div(part.m, g.tile_rows));
  const double rows = real(part.m) / bands;
  // A tile of few rows spans several panels.
  const Index panels = std::clamp<Index>(g.tile_rows / static_cast<Index>(std::ceil(rows)), 1,
                                         greater(8 * g.lanes / g.panel_width, 1));
  const double tiles = real(ceil_div(part.n, panels * g.panel_width));
  const double fmas = rows * real(vectors) / 2;
  const double loads = (real(vectors) + rows * tiles) / 2;
  const double step =
      std::max({fmas + (widens_b ? 0.17 * real(vectors) : 0), 1.29 * loads, 3.6 * tiles});
  const double update = 2.8 * tiles + 0.51 * fmas + (part.n % g.lanes != 0 ? 1.16 * rows : 0);
  // The first tile of a band brings its rows of A into L1.
  const double first = 0.0087 * real(part.m * part.sum_size()) * real(part.k);
  return first + bands * (step * real(part.k) + update * real(ceil_div(part.k, kChunk)) + 23.0);
}

}  // namespace cliffless::cpu
