#pragma once

#include <cliffless/export.hpp>
#include <cstdint>
#include <string_view>

namespace cliffless {

/// Element types. Every operation takes the first four, `matmul` also c64 and c128, and `convert`
/// f8_e4m3fn and f8_e5m2. Weights may be in the GGUF block formats from q4_0 on. The others occur
/// in model files.
enum class DType : std::uint8_t {
  f32,
  f64,
  f16,
  bf16,
  c64,
  c128,
  f8_e4m3fn,
  f8_e5m2,
  f8_e4m3fnuz,
  f8_e5m2fnuz,
  f8_e8m0,
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs,
  mxfp4,
};

/// An IEEE binary16 number, for storage.
struct Float16 {
  std::uint16_t bits;
};

/// The upper half of an IEEE binary32 number, for storage.
struct BFloat16 {
  std::uint16_t bits;
};

/// 8-bit floating-point numbers, for storage: with 3 bits of mantissa and no infinities, and
/// with 2.
struct Float8E4M3 {
  std::uint8_t bits;
};
struct Float8E5M2 {
  std::uint8_t bits;
};

CLIFFLESS_API std::string_view name_of(DType dtype);

constexpr bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }
constexpr bool is_quantized(DType dtype) { return dtype >= DType::q4_0 && dtype <= DType::mxfp4; }

/// The weights in a block of a quantized format, and 1 for other types.
constexpr std::int64_t block_size(DType dtype) {
  if (dtype < DType::q4_0) return 1;
  return (dtype >= DType::q2_k && dtype <= DType::q6_k) || dtype == DType::iq4_xs ? 256 : 32;
}

namespace detail {
inline constexpr std::uint8_t kSizes[64] = {4,  8,  2,  2,  8,   16,  1,   1,   1,  1,   1,
                                            1,  1,  2,  4,  8,   1,   2,   4,   8,  18,  20,
                                            22, 24, 34, 84, 110, 144, 176, 210, 18, 136, 17};
}  // namespace detail

/// Bytes an element, or a block.
constexpr std::int64_t size_of(DType dtype) {
  return detail::kSizes[static_cast<unsigned>(dtype) % 64];
}

/// The bytes of `count` elements, in whole blocks.
constexpr std::int64_t bytes_of(DType dtype, std::int64_t count) {
  return (is_quantized(dtype) ? count / block_size(dtype) : count) * size_of(dtype);
}

constexpr DType dtype_of(const float* /*element*/) { return DType::f32; }
constexpr DType dtype_of(const double* /*element*/) { return DType::f64; }
constexpr DType dtype_of(const Float16* /*element*/) { return DType::f16; }
constexpr DType dtype_of(const BFloat16* /*element*/) { return DType::bf16; }
constexpr DType dtype_of(const Float8E4M3* /*element*/) { return DType::f8_e4m3fn; }
constexpr DType dtype_of(const Float8E5M2* /*element*/) { return DType::f8_e5m2; }
/// For std::complex.
template <template <class> class Complex, class T, class = decltype(Complex<T>().imag())>
constexpr DType dtype_of(const Complex<T>* /*element*/) {
  static_assert(sizeof(T) == sizeof(float) || sizeof(T) == sizeof(double));
  return sizeof(T) == sizeof(float) ? DType::c64 : DType::c128;
}

}  // namespace cliffless
