#include "measure/tensor_reference.hpp"

#include <cmath>
#include <vector>

#include "core/dtype.hpp"
#include "core/text.hpp"
#include "measure/tensor.hpp"

namespace cliffless {
namespace {

/// The distance between a type's numbers near `value`.
double last_place(DType dtype, double value) {
  const FloatFormat format = format_of(dtype);
  return std::ldexp(1.0,
                    std::max(value == 0 ? INT16_MIN : std::ilogb(value), format.least_exponent) -
                        format.mantissa);
}

bool same(double a, double b) {
  return (a == b && std::signbit(a) == std::signbit(b)) || (std::isnan(a) && std::isnan(b));
}

/// A stretch of the last axis.
struct Row {
  const View& view;
  Index offset;

  double operator[](Index j) const {
    return element_at(view.data, view.dtype, offset + j * view.strides.back());
  }
};

std::optional<std::string> check_conversion(const ConvertProblem& p, Row x, Row y, Index begin,
                                            Index end) {
  for (Index j = begin; j < end; ++j) {
    if (const double expected = rounded_to(p.y.dtype, x[j], p.saturate); !same(y[j], expected))
      return concat("column ", j, " is ", y[j], ", but ", x[j], " rounds to ", expected);
  }
  return std::nullopt;
}

template <class Wide>
std::optional<std::string> check_softmax(const SoftmaxProblem& p, Row x, Row y, Index n) {
  Index top = 0;
  for (Index j = 0; j < n; ++j) top = x[j] > x[top] ? j : top;
  const Wide peak = x[top];
  Wide others = peak - peak;
  for (Index j = 0; j < n; ++j) others += j == top ? 0 : std::exp(x[j] - peak);
  const Wide log_sum = std::log1p(others);
  const double relative = softmax_bound(p);
  for (Index j = 0; j < n; ++j) {
    const Wide expected = p.log ? x[j] - peak - log_sum : std::exp(x[j] - peak) / (1 + others);
    const auto near = static_cast<double>(expected);
    const double got = y[j];
    if (same(got, rounded_to(p.y.dtype, near, false))) continue;
    const double before = relative * std::abs(near) + last_place(p.accumulator_type(), 0);
    const double bound =
        before + (std::isfinite(near) ? last_place(p.y.dtype, std::abs(near) + before) / 2 : 0);
    if (!(std::abs(got - expected) <= bound) || std::isinf(near))
      return concat("column ", j, " is ", got, ", not within ", bound, " of ", near);
  }
  return std::nullopt;
}

/// Calls check(x, y, begin, end) for a sample of the stretches of `length` in the rows.
template <class Check>
std::optional<std::string> sample_rows(const View& x, const View& y, Index length,
                                       Index most_elements, Check check) {
  const Index n = x.shape.back();
  const Index elements = count_of(x.shape);
  const Index each_row = ceil_div(n, length);
  const Index count = elements / n * each_row;
  const Index every = elements <= most_elements ? 1 : elements / most_elements | 1;
  for (Index index = 0; index < count; ++index) {
    Row from{x, 0};
    Row to{y, 0};
    for (Index axis = x.rank() - 2, rest = index / each_row; rest > 0; rest /= x.shape[axis--]) {
      from.offset += rest % x.shape[axis] * x.strides[axis];
      to.offset += rest % x.shape[axis] * y.strides[axis];
    }
    const Index begin = index % each_row * length;
    const Index end = lesser(n, begin + length);
    bool chosen = index % every == 0 || index == count - 1;
    for (Index j = begin; j < end && !chosen; ++j) chosen = std::isnan(to[j]);
    if (!chosen) continue;
    if (const std::optional<std::string> error = check(from, to, begin, end))
      return concat("row ", index / each_row, ", ", *error);
  }
  return std::nullopt;
}

}  // namespace

double rounded_to(DType dtype, double value, bool saturate) {
  if (std::isfinite(value)) {
    const double place = last_place(dtype, value);
    value = std::nearbyint(value / place) * place;
  }
  if (!(std::abs(value) > largest_of(dtype))) return value;
  return std::copysign(saturate                    ? largest_of(dtype)
                       : dtype == DType::f8_e4m3fn ? NAN
                                                   : INFINITY,
                       value);
}

double softmax_bound(const SoftmaxProblem& problem) {
  const auto roundings = static_cast<double>(lesser(problem.n, 34) + 10);
  if (problem.accumulator_type() == DType::f64)
    return (roundings + static_cast<double>(problem.n) / 128 + 4) * 0x1p-53;
  const bool precise = problem.accuracy == Accuracy::strict && problem.y.dtype == DType::f32;
  return precise ? 15 * 0x1p-24 : 0x1p-15;
}

std::optional<std::string> find_error(const ConvertProblem& problem, const View& x, const View& y,
                                      Index most_elements) {
  return sample_rows(x, y, lesser(x.shape.back(), 256), most_elements,
                     [&](Row from, Row to, Index begin, Index end) {
                       return check_conversion(problem, from, to, begin, end);
                     });
}

std::optional<std::string> find_error(const SoftmaxProblem& problem, const View& x, const View& y,
                                      Index most_elements) {
  return sample_rows(x, y, x.shape.back(), most_elements,
                     [&](Row from, Row to, Index /*begin*/, Index n) {
                       return problem.accumulator_type() == DType::f64
                                  ? check_softmax<long double>(problem, from, to, n)
                                  : check_softmax<double>(problem, from, to, n);
                     });
}

}  // namespace cliffless
