// Cuts an operation from one tensor to another into tiles, and those into tasks.
#pragma once

#include "core/kernel.hpp"
#include "cpu/matrix.hpp"
#include "cpu/model.hpp"

namespace cliffless::cpu {

/// The same elements of the input and the output.
struct Slab {
  Matrix x;
  Matrix y;
  Index rows;
  Index cols;
  /// Where it begins in its rows.
  Index first_col = 0;
};

class Tiles {
 public:
  Tiles(const TensorProblem& problem, const TensorArguments& arguments, Index tm, Index tn);

  /// Moves the edges between bands of tiles to the edges of the output's cache lines, where its
  /// columns are contiguous and all start alike. No tile grows, but `first` may shrink.
  void align_bands();

  Index count() const { return count_; }
  /// The largest.
  Slab first() const { return at(0); }
  /// They go along the rows first.
  Slab at(Index index) const;

  /// Calls run(begin, end) for stretches of tiles that are as even as can be.
  void share(const Context& context, int threads, FunctionRef<void(Index, Index)> run) const;
  /// The cycles of that, if a whole tile takes `each`.
  double cost(const CpuModel& model, int threads, double each) const;
  /// Cycles to bring a tile of both operands to the core. See `runs_cost`.
  double fetch_cost(const CpuModel& model) const;

 private:
  Index tasks(int threads) const;
  /// The tile that has about this many elements before it.
  Index nearest_to(Index element) const;

  const TensorProblem& problem_;
  Matrix x_;
  Matrix y_;
  Index tm_;
  Index tn_;
  Index down_;
  Index across_;
  Index count_;
  /// The rows that the first band lacks.
  Index shift_ = 0;
};

/// The bytes of both operands.
Index bytes_moved(const TensorProblem& problem);

}  // namespace cliffless::cpu
