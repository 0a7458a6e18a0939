// Scalar conversions between the real types: the definition that the vector code must match.
#pragma once

#include <cliffless/dtype.hpp>
#include <cstdint>
#include <type_traits>

#include "core/inline.hpp"

namespace cliffless {

/// Reads and writes at any alignment.
template <class T>
CLIFFLESS_INLINE T read_as(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}
template <class T>
CLIFFLESS_INLINE void write_as(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

CLIFFLESS_INLINE std::uint32_t bits_of(float x) { return read_as<std::uint32_t>(&x); }
CLIFFLESS_INLINE float float_of(std::uint32_t bits) { return read_as<float>(&bits); }

CLIFFLESS_INLINE float widen(float x) { return x; }
CLIFFLESS_INLINE double widen(double x) { return x; }
CLIFFLESS_INLINE float widen(BFloat16 x) { return float_of(std::uint32_t{x.bits} << 16); }
CLIFFLESS_INLINE float widen(Float16 x) {
  const std::uint32_t sign = std::uint32_t{x.bits & 0x8000U} << 16;
  const std::uint32_t rest = x.bits & 0x7FFFU;
  if (rest >= 0x7C00) return float_of(sign | 0x7F800000U | rest << 13);
  if (rest >= 0x0400) return float_of(sign | ((rest << 13) + (112U << 23)));
  return float_of(sign | bits_of(static_cast<float>(rest) * 0x1p-24F));
}

CLIFFLESS_INLINE BFloat16 round_to_bf16(float x) {
  const std::uint32_t bits = bits_of(x);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return {static_cast<std::uint16_t>(bits >> 16 | 0x40)};
  return {static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1)) >> 16)};
}

CLIFFLESS_INLINE Float16 round_to_f16(float x) {
  const std::uint32_t sign = bits_of(x) >> 16 & 0x8000U;
  const std::uint32_t rest = bits_of(x) & 0x7FFFFFFFU;
  std::uint32_t half = 0;
  if (rest > 0x7F800000U) {
    half = 0x7E00 | (rest >> 13 & 0x3FF);
  } else if (rest >= bits_of(65520.0F)) {
    half = 0x7C00;
  } else if (rest >= bits_of(0x1p-14F)) {
    half = (rest - (112U << 23) + 0xFFFU + (rest >> 13 & 1)) >> 13;
  } else {
    // The last place of 0.5 is 2^-24, as a subnormal's is, so the addition does the rounding.
    half = bits_of(float_of(rest) + 0.5F) - bits_of(0.5F);
  }
  return {static_cast<std::uint16_t>(sign | half)};
}

/// Truncates, and sets the last bit if anything was lost. Rounding the result to a narrower type
/// then gives what rounding `x` would.
CLIFFLESS_INLINE float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const double back = nearest;
  if (back == x || __builtin_isnan(x)) return nearest;
  const bool beyond = __builtin_fabs(back) > __builtin_fabs(x);
  return float_of((bits_of(nearest) - (beyond ? 1 : 0)) | 1);
}

/// Converts between any two real types, rounding once to nearest even.
template <class To, class From>
CLIFFLESS_INLINE To convert_scalar(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(widen(x));
  } else if constexpr (std::is_same_v<From, double>) {
    return convert_scalar<To>(round_to_odd(x));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return round_to_f16(widen(x));
  } else {
    return round_to_bf16(widen(x));
  }
}

}  // namespace cliffless
