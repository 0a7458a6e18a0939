#pragma once

#include <cliffless/dtype.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/inline.hpp"

namespace cliffless {

/// The real floating-point types of 16 bits or more: those that products take.
inline constexpr int kRealTypes = 4;
constexpr bool is_real(DType dtype) { return static_cast<int>(dtype) < kRealTypes; }

/// The type of a complex type's parts; any other type itself.
CLIFFLESS_INLINE constexpr DType part_of(DType dtype) {
  return dtype == DType::c64 ? DType::f32 : dtype == DType::c128 ? DType::f64 : dtype;
}

/// The real types and the two of 8 bits: what `convert` takes.
inline constexpr int kFloatTypes = 6;
constexpr bool is_float(DType dtype) {
  return is_real(dtype) || dtype == DType::f8_e4m3fn || dtype == DType::f8_e5m2;
}
constexpr int float_index(DType dtype) {
  return static_cast<int>(dtype) - (is_real(dtype) ? 0 : 2);
}

/// Calls `function` with a null pointer to each.
template <class Function>
constexpr void for_each_float(Function function) {
  [&]<class... T>(T...) { (function(static_cast<const T*>(nullptr)), ...); }(
      float{}, double{}, Float16{}, BFloat16{}, Float8E4M3{}, Float8E5M2{});
}

struct FloatFormat {
  int mantissa;
  /// Of a normal number.
  int least_exponent;
  double largest;
};
constexpr FloatFormat format_of(DType dtype) {
  constexpr FloatFormat kFormats[kFloatTypes] = {{23, -126, 0x1.fffffep127},
                                                 {52, -1022, 0x1.fffffffffffffp1023},
                                                 {10, -14, 65504},
                                                 {7, -126, 0x1.fep127},
                                                 {3, -6, 448},
                                                 {2, -14, 57344}};
  return kFormats[float_index(dtype)];
}
constexpr double largest_of(DType dtype) { return format_of(dtype).largest; }

/// The value of an 8-bit code under 128, counting on through those that are infinite or NaN.
constexpr double float8_magnitude(DType dtype, int code) {
  const FloatFormat format = format_of(dtype);
  const int exponent = code >> format.mantissa;
  const int places = exponent == 0 ? code : code - ((exponent - 1) << format.mantissa);
  return static_cast<double>(std::int64_t{places} << (exponent == 0 ? 0 : exponent - 1)) /
         static_cast<double>(1 << (format.mantissa - format.least_exponent));
}

inline constexpr int kDTypes = detail::kTypeCount;
inline constexpr int kQuantFormats = kDTypes - static_cast<int>(DType::q4_0);
/// Formats whose codes are 8-bit floats, which no integer dot product can take.
constexpr bool has_float_codes(DType dtype) {
  return dtype == DType::f8_e4m3 || dtype == DType::fp8;
}
/// "q4_0, q4_1, ...".
std::string quantized_names();

std::optional<DType> parse_dtype(std::string_view name);

/// Calls `function` with a value of the C++ type of a real `dtype`.
template <class Function>
decltype(auto) visit_real(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::f64:
      return function(double{});
    case DType::f16:
      return function(Float16{});
    case DType::bf16:
      return function(BFloat16{});
    default:
      return function(float{});
  }
}

}  // namespace cliffless
