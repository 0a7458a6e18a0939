#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {

Weights weights_of(const Product& product) {
  if (product.target->lanes() < 16) return {};
  // From two cores of a Xeon, model 207. `dot` and `short_runs` were fitted to 235 problems; the
  // others were set by comparing plans on a few.
  return {.dot = 1.3, .gemv = 1.25, .dot_a = 1.7, .short_runs = 2.6, .in_place = 0.15};
}

double instruction_time(const Product& product) {
  const Instruction& instruction = product.kernel->instruction;
  const bool fast = instruction.fast_with == 0 || includes(cpu_features(), instruction.fast_with);
  return fast ? 1 : instruction.slow_time;
}

double prefetch_b_cost(const Product& whole, Index rows, Index cols) {
  const double far = cycles_per_byte(whole.b, whole.k, whole.n);
  if (!whole.packed && !whole.quantized()) return prefetch_cost(whole.b, rows, cols, far);
  return kPrefetchSlowdown * far * to_double(bytes_of(whole.b.dtype, rows * cols));
}

double copy_b_cost(const Product& part, Index rows) {
  return copy_cost(part, part.packed ? Matrix{nullptr, part.b.dtype, 0, 1} : part.b,
                   part.steps(rows), part.n);
}

double copy_cost(const Product& product, const Matrix& matrix, Index rows, Index cols) {
  const Index lanes = greater(product.elements_in(product.lanes()), 1);
  const double vectors = to_double(ceil_div(cols, lanes));
  const double call = 290.0;
  if (product.complex() && matrix.dtype != product.accumulator)
    return call + 2.0 * to_double(rows * cols);
  if (matrix.col_stride == 1)
    return call + to_double(rows) * (2.5 * vectors + (cols % lanes != 0 ? 7.6 : 0));
  if (matrix.row_stride == 1 && rows > 1)
    return call + 3.6 * vectors * to_double(round_up(rows, lanes));
  return call + to_double(rows) * (1.5 * to_double(cols) + 4.0 * vectors);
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
  if (stride <= 2048 && part.m > Index{4} * part.kernel->mr) more *= weights_of(part).in_place;
  if (alignment < part.elements_in(part.lanes() * part.accumulator_size()))
    more += spills ? 0.081 : 0.14;
  return 1 + more;
}

double multiply_cost(const Product& part, bool widens_b) {
  if (part.complex()) return multiply_cost(part.as_real(), false);
  const MicroKernel& kernel = *part.kernel;
  const Index vectors = ceil_div(part.n, kernel.lanes);
  const double bands = to_double(ceil_div(part.m, kernel.mr));
  const double rows = to_double(part.m) / bands;
  // A tile of few rows spans several panels.
  const Index panels = std::clamp<Index>(kernel.mr / static_cast<Index>(std::ceil(rows)), 1,
                                         greater(8 * kernel.lanes / kernel.nr, 1));
  const double tiles = to_double(ceil_div(part.n, panels * kernel.nr));
  const double fmas = rows * to_double(vectors) / 2;
  const double loads = (to_double(vectors) + rows * tiles) / 2;
  const double step =
      instruction_time(part) *
      std::max({fmas + (widens_b ? 0.17 * to_double(vectors) : 0), 1.29 * loads, 3.6 * tiles});
  const double steps = to_double(part.steps(part.k));
  const double update = 2.8 * tiles + 0.51 * fmas + (part.n % kernel.lanes != 0 ? 1.16 * rows : 0);
  // The first tile of a band brings its rows of A into L1.
  const double first = 0.0087 * to_double(part.m * part.accumulator_size()) * steps;
  return first + bands * (step * steps + update * to_double(ceil_div(part.k, kChunk)) + 23.0);
}

}  // namespace cliffless::cpu
