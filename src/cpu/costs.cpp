#include "cpu/costs.hpp"

#include <cstdlib>

namespace cliffless::cpu {

double runs_cost(const Matrix& matrix, Index rows, Index cols, double per_byte, Index restart) {
  if (per_byte == 0) return 0;
  const bool by_rows =
      rows == 1 || (cols > 1 && std::abs(matrix.col_stride) <= std::abs(matrix.row_stride));
  const Index inner = std::abs(by_rows ? matrix.col_stride : matrix.row_stride);
  const Index outer = std::abs(by_rows ? matrix.row_stride : matrix.col_stride);
  const Index length = by_rows ? cols : rows;
  const Index run = length * lesser(greater(inner, 1) * matrix.element_size(), kCacheLine);
  const Index gap = (outer - length * inner) * matrix.element_size();
  return to_double(by_rows ? rows : cols) * to_double(run + std::clamp<Index>(gap, 0, restart)) *
         per_byte;
}

double cycles_per_byte(Index bytes) {
  return bytes <= 2 * kBlockBytes ? 0
         : bytes <= (4 << 20)     ? 0.043
         : bytes <= (16 << 20)    ? 0.069
                                  : 0.15;
}

double cycles_per_byte(const Matrix& matrix, Index rows, Index cols) {
  return cycles_per_byte(bytes_of(matrix.dtype, rows * cols));
}

double fetch_cost(const Matrix& matrix, Index rows, Index cols, double per_byte) {
  return runs_cost(matrix, rows, cols, per_byte, 1000);
}

double prefetch_cost(const Matrix& matrix, Index rows, Index cols, double per_byte) {
  return kPrefetchSlowdown * runs_cost(matrix, rows, cols, per_byte, 280);
}

double idle_share(const Topology& cores, int threads) {
  // An estimate, never measured: an efficiency core takes 1.6 times as long over a task.
  return cores.fast_cores < cores.cores && threads > cores.fast_cores ? 0.6 : 0.04;
}

double spread(double count, double each, int threads, double last) {
  if (threads == 1) return count * each;
  // Workers wake each other as a tree.
  const double waking = 2500 + 200 * std::log2(to_double(threads));
  const double rounds = std::max(std::ceil(count / threads / last - 0.05), 1.0);
  return waking + (rounds + idle_share(topology(), threads)) * last *
                      (each + (count > 16 * threads ? 0 : 200.0));
}

}  // namespace cliffless::cpu
