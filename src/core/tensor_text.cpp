// The words for conversion and softmax.
#include <cmath>
#include <numeric>
#include <utility>

#include "core/dtype.hpp"
#include "core/tensor_problem.hpp"
#include "core/word_reader.hpp"

namespace cliffless {
namespace {

/// With no gaps, and the axes in memory in this order.
Dims strides_in_order(const Dims& shape, const Dims& order) {
  Dims strides = shape;
  Index stride = 1;
  for (int at = shape.size() - 1; at >= 0; --at) {
    const auto axis = static_cast<int>(order[at]);
    strides[axis] = std::exchange(stride, stride * shape[axis]);
  }
  return strides;
}

Dims plain_order(int rank) {
  Dims order;
  while (order.size() < rank) order.push_back(order.size());
  return order;
}

Dims transposed_strides(const Dims& shape) {
  Dims order = plain_order(shape.size());
  if (order.size() > 1) std::swap(order.back(), order[order.size() - 2]);
  return strides_in_order(shape, order);
}

class Parser : WordReader {
 public:
  Parser(std::string_view word, bool converts) : WordReader(word), converts_(converts) {}

  bool saturates() const { return saturate_; }

  TensorProblem parse() {
    const std::vector<std::string_view> all = parts();
    const std::size_t types = converts_ ? 2 : 1;
    if (all.size() < types + 2) {
      fail(converts_ ? "write convert:FROM:TO:SHAPE, such as convert:f32:bf16:140x3851"
                     : "write softmax:TYPE:SHAPE, such as softmax:bf16:64x1000");
    }
    const Dims shape = numbers(all[types + 1], 1);
    if (std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies{}) > kLargest)
      fail("it has more than 2^40 elements");
    x_ = View(nullptr, type(all[1]), shape);
    y_ = View(nullptr, type(all[types]), shape);
    axis_ = shape.size() - 1;
    for (std::size_t i = types + 2; i < all.size(); ++i) option(all[i]);
    if (in_place_ && y_.strides == contiguous_strides(shape)) y_.strides = x_.strides;

    DescribedTensors tensors =
        describe_tensors(x_, y_, converts_ ? std::nullopt : std::optional(axis_));
    if (in_place_ && !tensors.fits_in_place)
      fail(
          "in place, y has the strides of x and a type as wide, or convert narrows an x with no "
          "gaps");
    tensors.problem.in_place = in_place_;
    tensors.problem.accuracy = accuracy_;
    return tensors.problem;
  }

 private:
  DType type(std::string_view name) const {
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype || !(converts_ ? is_float(*dtype) : is_real(*dtype))) {
      fail("the type '", name, "' is not one of f32, f64, f16, bf16",
           converts_ ? ", f8_e4m3fn, f8_e5m2" : "");
    }
    return *dtype;
  }

  void option(std::string_view text) {
    const std::vector<std::string_view> pair = split(text, '=');
    if (text == "strict" || text == "relaxed") {
      accuracy_ = text == "strict" ? Accuracy::strict : Accuracy::relaxed;
    } else if (text == "inplace") {
      in_place_ = true;
    } else if (text == "saturate" && converts_) {
      saturate_ = true;
    } else if (text == "n" || text == "t") {
      x_.strides = text == "t" ? transposed_strides(x_.shape) : contiguous_strides(x_.shape);
    } else if (pair.size() != 2 || !setting(pair[0], pair[1])) {
      fail_option(text);
    }
  }

  bool setting(std::string_view name, std::string_view value) {
    const int rank = x_.rank();
    if (name == "sx" || name == "sy") {
      (name == "sx" ? x_ : y_).strides = strides(name, value);
    } else if (name == "order") {
      const Dims order = numbers(value, 0);
      if (!std::ranges::is_permutation(order, plain_order(rank)))
        fail("order must name each axis from 0 to ", rank - 1, " once");
      y_.strides = strides_in_order(y_.shape, order);
    } else if (name == "y" && !converts_) {
      y_.dtype = type(value);
    } else if (name == "axis" && !converts_) {
      const int axis = parse_number<int>(value).value_or(rank);
      if (axis < -rank || axis >= rank) fail("axis is '", value, "'; use 0 to ", rank - 1);
      axis_ = axis < 0 ? axis + rank : axis;
    } else {
      return false;
    }
    return true;
  }

  Dims strides(std::string_view name, std::string_view value) const {
    const Dims result = numbers(value);
    if (result.size() != x_.rank()) fail(name, " needs ", x_.rank(), " strides");
    double reach = 0;
    for (int axis = 0; axis < result.size(); ++axis)
      reach +=
          std::abs(static_cast<double>(result[axis])) * static_cast<double>(x_.shape[axis] - 1);
    if (reach > kLargest) fail(name.substr(1), " spans more than 2^40 elements");
    return result;
  }

  bool converts_;
  View x_;
  View y_;
  int axis_ = 0;
  Accuracy accuracy_ = Accuracy::strict;
  bool in_place_ = false;
  bool saturate_ = false;
};

/// All of a word after its types.
std::string shape_and_options(const TensorProblem& p, std::string_view types, bool saturate) {
  struct Axis {
    Index extent;
    Index x;
    Index y;
    bool columns = false;
  };
  std::vector<Axis> axes;
  axes.reserve(kMaxRank);
  for (int axis = 0; axis < p.batch.size(); ++axis)
    axes.push_back({p.batch[axis], p.x.batch_strides[axis], p.y.batch_strides[axis]});
  if (p.m > 1) axes.push_back({p.m, p.x.row_stride, p.y.row_stride});
  axes.push_back({p.n, p.x.col_stride, p.y.col_stride, true});
  std::ranges::stable_sort(axes, std::greater{}, &Axis::y);

  Dims shape;
  Dims x;
  Dims y;
  std::string options;
  for (const Axis& axis : axes) {
    if (axis.columns && &axis != &axes.back()) options = concat(":axis=", shape.size());
    shape.push_back(axis.extent);
    x.push_back(axis.x);
    y.push_back(axis.y);
  }
  options += types;
  if (x != contiguous_strides(shape))
    options += x == transposed_strides(shape) ? ":t" : ":sx=" + joined(x);
  if (y != contiguous_strides(shape) && !p.in_place) options += ":sy=" + joined(y);
  return concat(joined(shape), options, saturate ? ":saturate" : "", p.in_place ? ":inplace" : "",
                p.accuracy == Accuracy::relaxed ? ":relaxed" : "");
}

}  // namespace

ConvertProblem ConvertProblem::parse(std::string_view word) {
  Parser parser(word, true);
  return {parser.parse(), parser.saturates()};
}

std::string ConvertProblem::word() const {
  return concat(name(), ':', x.dtype, ':', y.dtype, ':', shape_and_options(*this, "", saturate));
}

SoftmaxProblem SoftmaxProblem::parse(std::string_view word) {
  return {Parser(word, false).parse(), word.starts_with("log")};
}

std::string SoftmaxProblem::word() const {
  return concat(name(), ':', x.dtype, ':',
                shape_and_options(*this, y.dtype != x.dtype ? concat(":y=", y.dtype) : "", false));
}

}  // namespace cliffless
