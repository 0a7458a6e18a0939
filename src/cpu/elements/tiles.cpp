#include "cpu/elements/tiles.hpp"

#include <utility>

#include "cpu/costs.hpp"
#include "platform/parallel.hpp"

namespace cliffless::cpu {

Index bytes_moved(const TensorProblem& problem) {
  return problem.elements() * (size_of(problem.x.dtype) + size_of(problem.y.dtype));
}

Tiles::Tiles(const TensorProblem& problem, const TensorArguments& arguments, Index tm, Index tn)
    : problem_(problem),
      x_(matrix_of(problem.x, arguments.x)),
      y_(matrix_of(problem.y, arguments.y)),
      tm_(tm),
      tn_(tn),
      down_(ceil_div(problem.m, tm)),
      across_(ceil_div(problem.n, tn)),
      count_(problem.batch_count() * down_ * across_) {}

void Tiles::align_bands() {
  const Index size = y_.element_size();
  // There is then one band more, which only many can repay.
  if (y_.row_stride != 1 || down_ < 8 || (tm_ * size | y_.col_stride * size) % kCacheLine != 0)
    return;
  shift_ = static_cast<Index>(reinterpret_cast<std::uintptr_t>(y_.data) % kCacheLine) / size;
  down_ = ceil_div(problem_.m + shift_, tm_);
  count_ = problem_.batch_count() * down_ * across_;
}

Slab Tiles::at(Index index) const {
  // Dividing takes time, and most problems need it once at most.
  const auto take = [&](Index count) {
    return count == 1      ? 0
           : index < count ? std::exchange(index, 0)
                           : std::exchange(index, index / count) % count;
  };
  const Index j = take(across_) * tn_;
  const Index end = (take(down_) + 1) * tm_ - shift_;
  const Index i = greater(end - tm_, 0);
  Slab slab{x_.from(i, j), y_.from(i, j), lesser(problem_.m, end) - i, lesser(problem_.n - j, tn_),
            j};
  for (int axis = problem_.batch.size() - 1; axis >= 0; --axis) {
    const Index at = take(problem_.batch[axis]);
    slab.x.data += at * problem_.x.batch_strides[axis] * x_.element_size();
    slab.y.data += at * problem_.y.batch_strides[axis] * y_.element_size();
  }
  return slab;
}

Index Tiles::tasks(int threads) const {
  if (threads == 1) return 1;
  // Many tasks let a fast core take more, but each starts its streams afresh.
  const Index rounds = std::clamp<Index>(bytes_moved(problem_) / threads >> 18, 1, 64);
  return lesser(count_, rounds * threads);
}

Index Tiles::nearest_to(Index element) const {
  const Index each = problem_.m * problem_.n;
  const Index band = element % each / (tm_ * problem_.n);
  const Index within = element % each - band * tm_ * problem_.n;
  const Index tile = lesser(problem_.m - band * tm_, tm_) * lesser(problem_.n, tn_);
  return (element / each * down_ + band) * across_ + (within + tile / 2) / tile;
}

void Tiles::share(const Context& context, int threads, FunctionRef<void(Index, Index)> run) const {
  const Index count = tasks(threads);
  // By elements, since tiles at the edges are smaller.
  const auto start = [&](Index task) {
    if (task == count) return count_;
    return task == 0 || count == count_ ? task : nearest_to(problem_.elements() / count * task);
  };
  parallel_stretches(context, count, threads, [&](Index task) {
    if (const Index begin = start(task), end = start(task + 1); begin < end) run(begin, end);
  });
}

double Tiles::cost(const CpuModel& model, int threads, double each) const {
  const Slab slab = first();
  const double whole = to_double(problem_.elements()) / to_double(slab.rows * slab.cols);
  const double count = to_double(tasks(threads));
  double tiles = to_double(count_) / count;
  if (count == threads) tiles = std::max(tiles, std::ceil(whole / count - 0.25));
  return spread(model, count, tiles * each, threads) + (threads > 1 ? model.cost.handover : 0);
}

double Tiles::fetch_cost(const CpuModel& model) const {
  const Slab slab = first();
  const double far = cycles_per_byte(model, bytes_moved(problem_));
  // Whole rows follow on from the last tile's.
  const auto side = [&](const Matrix& matrix) {
    const bool follows = matrix.col_stride == 1 && (problem_.m == 1 || tm_ == 1);
    return follows ? far * to_double(slab.cols * matrix.element_size())
                   : runs_cost(matrix, slab.rows, slab.cols, far, model.cost.tile_run_start);
  };
  return side(slab.x) + side(slab.y);
}

}  // namespace cliffless::cpu
