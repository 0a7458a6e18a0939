#include "core/tensor_problem.hpp"

#include <cstdlib>
#include <span>

#include "core/text.hpp"

namespace cliffless {
namespace {

struct Axis {
  Index extent = 1;
  Index x = 1;
  Index y = 1;
};

/// The outermost in the output first, and merged where both operands allow.
class Axes {
 public:
  void insert(const Axis& axis) {
    int at = count_++;
    for (; at > 0 && axes_[at - 1].y < axis.y; --at) axes_[at] = axes_[at - 1];
    axes_[at] = axis;
  }

  void merge() {
    for (int at = count_ - 1; at > 0; --at) {
      const Axis inner = axes_[at];
      Axis& outer = axes_[at - 1];
      if (outer.x != inner.x * inner.extent || outer.y != inner.y * inner.extent) continue;
      outer = {outer.extent * inner.extent, inner.x, inner.y};
      take(at);
    }
  }

  /// An axis of length 1, if there are none.
  Axis take(int at) {
    if (count_ == 0) return {};
    const Axis taken = axes_[at];
    for (--count_; at < count_; ++at) axes_[at] = axes_[at + 1];
    return taken;
  }

  /// The axis to take with `columns`: the input's innermost, unless that leaves tiny matrices.
  int best_rows(const Axis& columns, bool converts) const {
    int rows = last();
    Index least = converts ? std::abs(columns.x) : INT64_MAX;
    for (int at = last(); at >= 0; --at) {
      if (const Index step = std::abs(axes_[at].x); step != 0 && step < least) {
        least = step;
        rows = at;
      }
    }
    if (count_ == 0 || axes_[rows].extent * columns.extent >= 64) return rows;
    return static_cast<int>(std::ranges::max_element(all(), {}, &Axis::extent) - all().begin());
  }

  int last() const { return count_ - 1; }
  std::span<const Axis> all() const { return std::span(axes_).first(count_); }

 private:
  std::array<Axis, kMaxRank> axes_;
  int count_ = 0;
};

bool fits_in_place(const DescribedTensors& tensors, bool converts) {
  const TensorProblem& p = tensors.problem;
  Operand output = p.y;
  output.dtype = p.x.dtype;
  if (output != p.x) return false;
  if (size_of(p.x.dtype) == size_of(p.y.dtype)) return true;
  return converts && size_of(p.x.dtype) > size_of(p.y.dtype) && p.elements() == p.n &&
         p.x.col_stride == 1 && tensors.x_offset == 0;
}

}  // namespace

std::string TensorProblem::tuning_class() const {
  return concat(x.dtype, '/', x.layout(), ':', y.dtype, '/', y.layout(),
                in_place ? ":inplace" : "");
}

TensorProblem TensorProblem::awkward_tensors(Index most) const {
  TensorProblem p = *this;
  p.m = odd_size(m, most);
  p.n = odd_size(n, 2 * most);
  p.batch = batch.empty() ? Dims{} : Dims{3};
  p.x = x.compact(p.m, p.n, !batch.empty());
  p.y = y.compact(p.m, p.n, !batch.empty());
  return p;
}

OperandViews TensorProblem::views() const {
  OperandViews all({x.view(batch, m, n)}, y.view(batch, m, n));
  all.in_place = in_place;
  return all;
}

DescribedTensors describe_tensors(const View& x, const View& y, std::optional<int> axis) {
  DescribedTensors result;
  Axes axes;
  Axis columns;
  for (int at = 0; at < x.rank(); ++at) {
    Axis each{x.shape[at], x.strides[at], y.strides[at]};
    if (each.extent == 1) continue;
    if (each.y < 0) {
      result.x_offset += (each.extent - 1) * each.x;
      result.y_offset += (each.extent - 1) * each.y;
      each = {each.extent, -each.x, -each.y};
    }
    if (at == axis) {
      columns = each;
    } else {
      axes.insert(each);
    }
  }
  axes.merge();
  if (!axis) columns = axes.take(axes.last());
  const Axis rows = axes.take(axes.best_rows(columns, !axis));

  TensorProblem& p = result.problem;
  p.device = y.device;
  p.m = rows.extent;
  p.n = columns.extent;
  p.x = {x.dtype, rows.x, columns.x};
  p.y = {y.dtype, rows.y, columns.y};
  for (const Axis& each : axes.all()) {
    p.x.batch_strides[p.batch.size()] = each.x;
    p.y.batch_strides[p.batch.size()] = each.y;
    p.batch.push_back(each.extent);
  }
  result.fits_in_place = fits_in_place(result, !axis);
  return result;
}

}  // namespace cliffless
