#include "cpu/costs.hpp"

#include <cstdlib>

namespace cliffless::cpu {

double runs_cost(const Matrix& matrix, Index rows, Index cols, double distance, Index restart) {
  if (distance == 0) return 0;
  const bool by_rows =
      rows == 1 || (cols > 1 && std::abs(matrix.col_stride) <= std::abs(matrix.row_stride));
  const Index inner = std::abs(by_rows ? matrix.col_stride : matrix.row_stride);
  const Index outer = std::abs(by_rows ? matrix.row_stride : matrix.col_stride);
  const Index length = by_rows ? cols : rows;
  const Index run = length * lesser(greater(inner, 1) * matrix.element_size(), kCacheLine);
  const Index gap = (outer - length * inner) * matrix.element_size();
  return real(by_rows ? rows : cols) * real(run + std::clamp<Index>(gap, 0, restart)) * distance;
}

double distance(Index bytes) {
  return bytes <= 2 * kBlockBytes ? 0
         : bytes <= (4 << 20)     ? 0.043
         : bytes <= (16 << 20)    ? 0.069
                                  : 0.15;
}

double distance(const Matrix& matrix, Index rows, Index cols) {
  return distance(bytes_of(matrix.dtype, rows * cols));
}

double fetch_cost(const Matrix& matrix, Index rows, Index cols, double distance) {
  return runs_cost(matrix, rows, cols, distance, 1000);
}

double prefetch_cost(const Matrix& matrix, Index rows, Index cols, double distance) {
  return kPrefetchSlowdown * runs_cost(matrix, rows, cols, distance, 280);
}

double spread(double count, double each, int threads, double last) {
  if (threads == 1) return count * each;
  const double waking = 2500 + 100 * real(threads);
  const double rounds = std::max(std::ceil(count / threads / last - 0.05), 1.0);
  return waking + (rounds + 0.04) * last * (each + (count > 16 * threads ? 0 : 200.0));
}

}  // namespace cliffless::cpu
