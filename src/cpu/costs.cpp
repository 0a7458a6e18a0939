#include "cpu/costs.hpp"

#include <cstdlib>

namespace cliffless::cpu {

double runs_cost(const Matrix& matrix, Index rows, Index cols, double per_byte, double restart) {
  if (per_byte == 0) return 0;
  const bool by_rows =
      rows == 1 || (cols > 1 && std::abs(matrix.col_stride) <= std::abs(matrix.row_stride));
  const Index inner = std::abs(by_rows ? matrix.col_stride : matrix.row_stride);
  const Index outer = std::abs(by_rows ? matrix.row_stride : matrix.col_stride);
  const Index length = by_rows ? cols : rows;
  const Index run = length * lesser(greater(inner, 1) * matrix.element_size(), kCacheLine);
  const double gap = to_double((outer - length * inner) * matrix.element_size());
  return to_double(by_rows ? rows : cols) * (to_double(run) + std::clamp(gap, 0.0, restart)) *
         per_byte;
}

double cycles_per_byte(const CpuModel& model, Index bytes) {
  const Coefficients& cost = model.cost;
  const auto misses = [&](double room) { return std::max(1 - room / to_double(bytes), 0.0); };
  const double l2 = cost.usable_l2 * to_double(model.caches.l2);
  if (to_double(bytes) <= l2) return 0;
  const double beyond_l3 =
      misses(l2 + std::min(cost.usable_l3 * kMebibyte, to_double(model.caches.l3)));
  return cost.l3_byte * (misses(l2) - beyond_l3) + cost.memory_byte * beyond_l3;
}

double idle_share(const CpuModel& model, const Topology& cores, int threads) {
  return cores.fast_cores < cores.cores && threads > cores.fast_cores ? model.cost.hybrid_idle
                                                                      : model.cost.idle;
}

double spread(const CpuModel& model, double count, double each, int threads, double last) {
  if (threads == 1) return count * each;
  // Workers wake each other as a tree.
  const double waking = model.cost.wake + model.cost.wake_doubling * std::log2(to_double(threads));
  const double rounds = std::max(std::ceil(count / threads / last - 0.05), 1.0);
  // Many tasks are claimed in groups. A few are claimed one by one, from a line that all share.
  const double claim = count > 16 * threads ? 0 : model.cost.wake_doubling;
  return waking + (rounds + idle_share(model, topology(), threads)) * last * (each + claim);
}

}  // namespace cliffless::cpu
