#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {

double prefetch_b_cost(const Product& whole, Index rows, Index cols) {
  const double far = distance_of_b(whole);
  if (!whole.packed && !whole.quantized()) return prefetch_cost(whole, whole.b, rows, cols, far);
  return whole.model->cost.prefetched_read * far * to_double(bytes_of(whole.b.dtype, rows * cols));
}

double copy_b_cost(const Product& part, Index rows) {
  return copy_cost(part, part.packed ? Matrix{nullptr, part.b.dtype, 0, 1} : part.b,
                   part.steps(rows), part.n);
}

double copy_cost(const Product& product, const Matrix& matrix, Index rows, Index cols) {
  const Coefficients& cost = product.model->cost;
  const Index lanes = greater(product.elements_in(product.lanes()), 1);
  const double vectors = to_double(ceil_div(cols, lanes));
  const bool as_stored = !product.complex() || matrix.dtype == product.accumulator;
  if (as_stored && matrix.col_stride == 1) {
    return cost.copy_call + to_double(rows) * (cost.copied_vector * vectors +
                                               (cols % lanes != 0 ? cost.ragged_row : 0));
  }
  if (as_stored && matrix.row_stride == 1 && rows > 1)
    return cost.copy_call + cost.transposed_vector * vectors * to_double(round_up(rows, lanes));
  return cost.copy_call +
         to_double(rows) * (cost.gathered_element * to_double(cols) + cost.copied_vector * vectors);
}

double returning_sums_cost(const Product& part, Index depth) {
  const Index sums = part.m * part.n * part.accumulator_size();
  return part.model->cost.output_return * to_double((ceil_div(part.k, depth) - 1) * sums) *
         cycles_per_byte(*part.model,
                         sums + bytes_of(part.b.dtype, lesser(part.k, depth) * part.n));
}

double in_place_slowdown(const Product& part, Index depth) {
  // A tile walks down B's columns. At a long stride prefetchers do not follow, at a round one its
  // lines crowd into a few cache sets, and at an odd one its loads straddle lines.
  constexpr Index kPage = 4096;
  const Coefficients& cost = part.model->cost;
  const Index l1 = part.model->caches.l1;
  const Index stride = std::abs(part.b.row_stride) * part.b.element_size();
  const Index alignment = lesser(stride & -stride, kPage);
  const bool followed = stride <= kPage / 2;
  double more = depth * part.n * part.b.element_size() <= l1 ? 0
                : followed                                   ? cost.in_place_l2
                                                             : cost.in_place_stride;
  if (lesser(depth, kChunk) * greater(alignment, kCacheLine) > 2 * l1)
    more += alignment < kPage / 2 ? cost.in_place_l2 : cost.in_place_conflict;
  if (followed && part.m > Index{4} * part.kernel->mr) more *= cost.in_place_bands;
  if (alignment < part.elements_in(part.lanes() * part.accumulator_size()))
    more += cost.in_place_straddle;
  return 1 + more;
}

double multiply_cost(const Product& part, bool widens_b, bool prefetches) {
  if (part.complex()) return multiply_cost(part.as_real(), false, prefetches);
  const Coefficients& cost = part.model->cost;
  const MicroKernel& kernel = *part.kernel;
  if (const Index cols = edge_columns({kernel.lanes, kernel.mr, kernel.nr, kernel.edge}, part.m,
                                      part.n, part.k, part.a.row_stride);
      cols > 0 && !widens_b && !prefetches) {
    return (cols < part.n ? multiply_cost(part.tile(0, 0, part.m, part.n - cols), false, false)
                          : 0) +
           (cost.edge_step + cost.gemm_fma * to_double(cols)) *
               to_double(ceil_div(part.m, kernel.lanes) * part.k) +
           cost.gathered_element * to_double(part.m * cols * ceil_div(part.k, kChunk)) +
           cost.kernel_call;
  }
  const double vectors = to_double(ceil_div(part.n, kernel.lanes));
  const Index bands = ceil_div(part.m, kernel.mr);
  const double rows = to_double(part.m) / to_double(bands);
  // A tile of few rows spans several panels.
  const Index panels = std::clamp<Index>(kernel.mr / ceil_div(part.m, bands), 1,
                                         greater(8 * kernel.lanes / kernel.nr, 1));
  const double tiles = to_double(ceil_div(part.n, panels * kernel.nr));
  const double step =
      instruction_time(part) *
      std::max({vectors * (cost.gemm_fma * rows + (widens_b ? cost.widened_vector : 0)),
                cost.load * (vectors + rows * tiles), cost.fma_latency * tiles});
  const double steps = to_double(part.steps(part.k));
  const double updated = rows * (vectors + (part.n % kernel.lanes != 0 ? cost.ragged_update : 0));
  const double update = cost.tile * tiles + cost.updated_vector * updated;
  // The first tile of a band brings its rows of A into L1.
  const double first = cost.l2_byte * to_double(part.m * part.accumulator_size()) * steps;
  return first + to_double(bands) * (step * steps + update * to_double(ceil_div(part.k, kChunk)) +
                                     cost.kernel_call / 2);
}

}  // namespace cliffless::cpu
