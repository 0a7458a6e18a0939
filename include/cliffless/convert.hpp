#pragma once

#include <cliffless/export.hpp>
#include <cliffless/options.hpp>
#include <cliffless/view.hpp>

namespace cliffless {

/// What becomes of a value too large for the output's type, or infinite. As a rule it is an
/// infinity, or a NaN in f8_e4m3fn, which has none. Saturated, it is the largest finite number.
enum class Overflow : std::uint8_t { usual, saturate };

/// Copies x into y, which has the same shape and any strides, rounding once to nearest even. The
/// types are any of f64, f32, f16, bf16, f8_e4m3fn and f8_e5m2.
///
/// y may have the `data` and `strides` of x, if its type is as wide, or if it is narrower and x
/// has no gaps. Otherwise the two share no memory.
CLIFFLESS_API void convert(const View& x, const MutableView& y, Overflow overflow,
                           const Options& options = {});

inline void convert(const View& x, const MutableView& y, const Options& options = {}) {
  convert(x, y, Overflow::usual, options);
}

}  // namespace cliffless
