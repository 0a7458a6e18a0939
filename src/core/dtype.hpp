#pragma once

#include <cliffless/dtype.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace cliffless {

/// The real floating-point types of 16 bits or more: those that products take.
inline constexpr int kRealTypes = 4;
constexpr bool is_real(DType dtype) { return static_cast<int>(dtype) < kRealTypes; }

inline constexpr int kQuantFormats = 13;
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
