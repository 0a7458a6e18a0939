#include "measure/reference.hpp"

#include <cliffless/matmul.hpp>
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

using Complex = std::complex<double>;

/// The bounds' measure of size: a real number's magnitude.
double size(Complex z) { return std::abs(z.real()) + std::abs(z.imag()); }

/// By the schoolbook formula, but a real factor multiplies each part alone.
Complex times(Complex factor, Complex z) {
  if (factor.imag() == 0) return factor.real() * z;
  return {factor.real() * z.real() - factor.imag() * z.imag(),
          factor.real() * z.imag() + factor.imag() * z.real()};
}

Complex value_at(const View& view, Index offset) {
  if (!is_complex(view.dtype)) return element_at(view.data, view.dtype, offset);
  const auto part = [&](Index which) {
    return element_at(view.data, part_of(view.dtype), 2 * offset + which);
  };
  return {part(0), view.conjugate ? -part(1) : part(1)};
}

/// The real (0) or imaginary (1) parts of the first `count` values along `axis`, through `at`.
std::vector<double> line_of(const View& view, const Dims& at, int axis, Index count,
                            Index part = 0) {
  const std::byte* first =
      static_cast<const std::byte*>(view.data) + bytes_of(view.dtype, offset_of(view, at, axis));
  if (is_quantized(view.dtype)) {
    std::vector<float> weights(count);
    formats::dequantize_row(view.dtype, first, count, weights.data());
    return {weights.begin(), weights.end()};
  }
  std::vector<double> values(count);
  const Index parts = is_complex(view.dtype) ? 2 : 1;
  const double sign = part == 1 && view.conjugate ? -1 : 1;
  visit_real(part_of(view.dtype), [&]<class T>(T) {
    for (Index k = 0; k < count && part < parts; ++k)
      values[k] = sign * widen(read_as<T>(reinterpret_cast<const T*>(first) +
                                          parts * k * view.strides[axis] + part));
  });
  return values;
}

/// An element of A·B.
struct Dot {
  Complex sum;
  /// Σ|a·b|, and what rounding a to 8 bits or bf16 may cost.
  double magnitude = 0;
  double rounded = 0;
  /// Σ|a·b| without the terms that have an infinity or a NaN as a factor.
  double finite = 0;
};

Dot dot_at(const ProductClaim& claim, const Dims& at, Index depth) {
  const int last = at.size() - 1;
  const Index parts = is_complex(claim.c.dtype) ? 2 : 1;
  Dot dot;
  for (Index of_a = 0; of_a < parts; ++of_a) {
    const std::vector<double> row = line_of(claim.a, at, last, depth, of_a);
    for (Index of_b = 0; of_b < parts; ++of_b) {
      const std::vector<double> column = line_of(claim.b, at, last - 1, depth, of_b);
      double sum = 0;
      for (Index k = 0; k < depth; ++k) {
        sum += row[k] * column[k];
        dot.magnitude += std::abs(row[k] * column[k]);
        if (std::isfinite(row[k]) && std::isfinite(column[k]))
          dot.finite += std::abs(row[k] * column[k]);
      }
      dot.sum += of_a != of_b ? Complex(0, sum) : Complex(of_a == 0 ? sum : -sum);
      if (!is_quantized(claim.b.dtype) || claim.accuracy == Accuracy::strict) continue;
      for (Index first = 0; first < depth; first += 32) {
        double peak = 0;
        double weight = 0;
        for (Index k = first; k < first + 32; ++k) {
          peak = std::max(peak, std::abs(row[k]));
          weight += std::abs(column[k]);
        }
        dot.rounded += peak / 253 * weight;
      }
    }
  }
  if (claim.shortcuts.rounds_to_bf16) {
    dot.rounded =
        (claim.shortcuts.rounding_of(claim.a.dtype) + claim.shortcuts.rounding_of(claim.b.dtype)) *
        dot.magnitude;
  }
  return dot;
}

/// Whether a part of a result may have become this infinity by its rounding to the output's type.
bool rounds_to_infinity(double got, double expected, double bound, DType output) {
  return std::isinf(got) && (got > 0 ? expected : -expected) + bound > largest_of(output);
}

/// `peaks` is max|a|·max|b|, for Strassen's algorithm.
std::optional<std::string> check_element(const ProductClaim& claim, Index position, double peaks) {
  const auto& [a, b, c, alpha, beta, addend, accuracy, shortcuts] = claim;
  const std::optional<int> levels = shortcuts.levels;
  Dims at = c.shape;
  for (int axis = c.rank() - 1; axis >= 0; position /= c.shape[axis--])
    at[axis] = position % c.shape[axis];
  const Index depth = alpha == 0.0 ? 0 : a.shape.back();
  const Dot dot = dot_at(claim, at, depth);
  const Complex old = beta == 0.0 ? 0 : times(beta, value_at(addend, offset_of(addend, at)));
  const Complex expected = times(alpha, dot.sum) + old;
  const double old_size =
      beta == 0.0 ? 0 : size(beta) * size(value_at(addend, offset_of(addend, at)));

  const bool complex = is_complex(c.dtype);
  const auto terms = static_cast<double>(complex ? 2 * depth : depth);
  double roundings = std::min(terms, 1024.0) + terms / 256 + (complex ? 8 : 4);
  double magnitude = dot.magnitude;
  if (levels) {
    const auto k = static_cast<double>(round_up(depth, 1 << *levels));
    roundings = std::min(k, 1024.0) + 3 * std::pow(4, *levels) * (k / 128 + 1) + 20;
    if (*levels > 0) magnitude = std::pow(6, *levels) * k * peaks;
    if (complex) magnitude *= 2;
  }
  magnitude = size(alpha) * magnitude + old_size;

  const DType type = part_of(result_type(result_type(a.dtype, b.dtype), c.dtype));
  const DType accumulator = type == DType::f64 ? type : DType::f32;
  const Rounding sums = rounding_of(accumulator);
  const Rounding output = rounding_of(part_of(c.dtype));
  const double own_error = (terms + 2) * 0x1p-53 * (size(alpha) * dot.magnitude + old_size);
  const double summed =
      roundings * sums.relative * magnitude + (terms + 4) * sums.absolute + own_error + dot.rounded;
  const double bound = summed + output.relative * (size(expected) + summed) + output.absolute;
  const Complex got = value_at(c, offset_of(c, at));
  // The bound assumes that no partial sum overflows, which depends on the order. Where the terms
  // are large enough for that, an infinity or a NaN is right too, and the reference may be wrong.
  const double reach =
      std::max(size(alpha), 1.0) * (dot.finite + (std::isfinite(dot.rounded) ? dot.rounded : 0)) +
      (std::isfinite(old_size) ? old_size : 0);
  if (reach * (1 + roundings * sums.relative) > largest_of(accumulator) &&
      (!std::isfinite(size(got)) || std::isinf(reach)))
    return std::nullopt;
  const auto is_within = [&](double x, double y) {
    return std::abs(x - y) <= bound || rounds_to_infinity(x, y, bound, part_of(c.dtype));
  };
  if (!complex) {
    const double x = got.real();
    const double y = expected.real();
    if (std::isfinite(y) ? is_within(x, y) : x == y || (std::isnan(x) && std::isnan(y)))
      return std::nullopt;
    return concat("element ", at, " is ", x, ", not within ", bound, " of ", y);
  }
  if (std::isfinite(size(expected))
          ? is_within(got.real(), expected.real()) && is_within(got.imag(), expected.imag())
          : !std::isfinite(size(got)))
    return std::nullopt;
  return concat("element ", at, " is ", got, ", not within ", bound, " of ", expected);
}

double peak_of(const View& view) {
  double peak = 0;
  for_each_offset(view.shape, view.strides,
                  [&](Index offset) { peak = std::max(peak, size(value_at(view, offset))); });
  return peak;
}

}  // namespace

std::optional<std::string> find_error(const ProductClaim& claim, Index most_terms) {
  const View& c = claim.c;
  Index count = 1;
  for (const Index extent : c.shape) count *= extent;
  const Index samples = greater(most_terms / greater(claim.a.shape.back(), 1), 16);
  const double peaks = claim.shortcuts.levels > 0 ? peak_of(claim.a) * peak_of(claim.b) : 0;
  std::optional<std::string> error;
  const auto check = [&](Index position) {
    if (!error) error = check_element(claim, position, peaks);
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
    if (std::isnan(size(value_at(c, offset)))) check(position);
    ++position;
  });
  return error;
}

}  // namespace cliffless
