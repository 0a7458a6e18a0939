#include "measure/reference.hpp"

#include <cmath>

#include "core/dtype.hpp"
#include "core/scalar.hpp"
#include "core/text.hpp"
#include "formats/codec.hpp"
#include "measure/tensor.hpp"

namespace cliffless {
namespace {

/// The most that rounding to a type changes a number: relatively, and among the subnormals.
struct Rounding {
  double relative;
  double absolute;
};

Rounding rounding_of(DType dtype) {
  switch (dtype) {
    case DType::f64:
      return {0x1p-53, 0x1p-1074};
    case DType::f16:
      return {0x1p-11, 0x1p-25};
    case DType::bf16:
      return {0x1p-8, 0x1p-134};
    default:
      return {0x1p-24, 0x1p-150};
  }
}

/// The offset of index `at`, leaving out one axis.
Index offset_of(const View& view, const Dims& at, int without = -1) {
  Index offset = 0;
  for (int axis = 0; axis < at.size(); ++axis)
    offset += axis == without ? 0 : at[axis] * view.strides[axis];
  return offset;
}

/// The first `count` values along `axis`, through index `at`.
std::vector<double> line_of(const View& view, const Dims& at, int axis, Index count) {
  const std::byte* first =
      static_cast<const std::byte*>(view.data) + bytes_of(view.dtype, offset_of(view, at, axis));
  if (is_quantized(view.dtype)) {
    std::vector<float> weights(count);
    formats::dequantize_row(view.dtype, first, count, weights.data());
    return {weights.begin(), weights.end()};
  }
  std::vector<double> values(count);
  visit_real(view.dtype, [&]<class T>(T) {
    for (Index k = 0; k < count; ++k)
      values[k] = widen(read_as<T>(reinterpret_cast<const T*>(first) + k * view.strides[axis]));
  });
  return values;
}

std::optional<std::string> check_element(const ProductClaim& claim, Index position) {
  const auto& [a, b, c, alpha, beta, addend, accuracy] = claim;
  Dims at = c.shape;
  for (int axis = c.rank() - 1; axis >= 0; position /= c.shape[axis--])
    at[axis] = position % c.shape[axis];
  const int last = c.rank() - 1;
  const Index depth = alpha == 0 ? 0 : a.shape[last];
  double sum = 0;
  double magnitude = 0;
  double rounded = 0;
  const std::vector<double> row = line_of(a, at, last, depth);
  const std::vector<double> column = line_of(b, at, last - 1, depth);
  for (Index k = 0; k < depth; ++k) {
    sum += row[k] * column[k];
    magnitude += std::abs(row[k] * column[k]);
  }
  if (is_quantized(b.dtype) && accuracy == Accuracy::relaxed) {
    for (Index first = 0; first < depth; first += 32) {
      double peak = 0;
      double weight = 0;
      for (Index k = first; k < first + 32; ++k) {
        peak = std::max(peak, std::abs(row[k]));
        weight += std::abs(column[k]);
      }
      rounded += peak / 253 * weight;
    }
  }
  const double old =
      beta == 0 ? 0 : beta * element_at(addend.data, addend.dtype, offset_of(addend, at));
  const double expected = alpha * sum + old;
  magnitude = std::abs(alpha) * magnitude + std::abs(old);

  const bool wide = a.dtype == DType::f64 || b.dtype == DType::f64 || c.dtype == DType::f64;
  const Rounding sums = rounding_of(wide ? DType::f64 : DType::f32);
  const Rounding output = rounding_of(c.dtype);
  const auto terms = static_cast<double>(depth);
  const double roundings = std::min(terms, 1024.0) + terms / 256 + 4;
  const double own_error = (terms + 2) * 0x1p-53 * magnitude;
  const double summed =
      roundings * sums.relative * magnitude + (terms + 4) * sums.absolute + own_error + rounded;
  const double bound = summed + output.relative * (std::abs(expected) + summed) + output.absolute;
  const double got = element_at(c.data, c.dtype, offset_of(c, at));
  if (std::isfinite(expected) ? std::abs(got - expected) <= bound
                              : got == expected || (std::isnan(got) && std::isnan(expected))) {
    return std::nullopt;
  }
  return concat("element ", at, " is ", got, ", not within ", bound, " of ", expected);
}

}  // namespace

std::optional<std::string> find_error(const ProductClaim& claim, Index most_terms) {
  const View& c = claim.c;
  Index count = 1;
  for (const Index extent : c.shape) count *= extent;
  const Index samples = greater(most_terms / greater(claim.a.shape.back(), 1), 16);
  std::optional<std::string> error;
  const auto check = [&](Index position) {
    if (!error) error = check_element(claim, position);
  };
  if (count <= samples) {
    for (Index position = 0; position < count; ++position) check(position);
    return error;
  }
  const Index width = c.shape.back();
  for (const Index corner : {Index{0}, width - 1, count - width, count - 1}) check(corner);
  // Multiples of the golden ratio spread evenly, and fall in step with no tile size.
  for (Index i = 1; i <= samples; ++i) {
    check(static_cast<Index>(std::fmod(static_cast<double>(i) * 0.6180339887498949, 1) *
                             static_cast<double>(count)));
  }
  Index position = 0;
  for_each_offset(c.shape, c.strides, [&](Index offset) {
    if (std::isnan(element_at(c.data, c.dtype, offset))) check(position);
    ++position;
  });
  return error;
}

}  // namespace cliffless
