#pragma once

#include <cliffless/export.hpp>
#include <cstdint>
#include <string_view>

namespace cliffless {

/// Element types. Every operation takes the first four, `matmul` also c64 and c128, and `convert`
/// f8_e4m3fn and f8_e5m2. Weights may be in the block formats from q4_0 on. The others occur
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
  iq1_s,
  iq1_m,
  iq2_xxs,
  iq2_xs,
  iq2_s,
  iq3_xxs,
  iq3_s,
  tq1_0,
  tq2_0,
  nvfp4,
  q1_0,
  q2_0,
  f8_e4m3,
  fp8,
  int4,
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

namespace detail {

struct TypeInfo {
  DType dtype;
  const char* name;
  /// Of a block of so many elements.
  std::uint8_t bytes;
  std::uint16_t block = 1;
};

/// A row for each enumerator, and a last one for any other value.
inline constexpr TypeInfo kTypes[] = {
    {DType::f32, "f32", 4},
    {DType::f64, "f64", 8},
    {DType::f16, "f16", 2},
    {DType::bf16, "bf16", 2},
    {DType::c64, "c64", 8},
    {DType::c128, "c128", 16},
    {DType::f8_e4m3fn, "f8_e4m3fn", 1},
    {DType::f8_e5m2, "f8_e5m2", 1},
    {DType::f8_e4m3fnuz, "f8_e4m3fnuz", 1},
    {DType::f8_e5m2fnuz, "f8_e5m2fnuz", 1},
    {DType::f8_e8m0, "f8_e8m0", 1},
    {DType::boolean, "bool", 1},
    {DType::i8, "i8", 1},
    {DType::i16, "i16", 2},
    {DType::i32, "i32", 4},
    {DType::i64, "i64", 8},
    {DType::u8, "u8", 1},
    {DType::u16, "u16", 2},
    {DType::u32, "u32", 4},
    {DType::u64, "u64", 8},
    {DType::q4_0, "q4_0", 18, 32},
    {DType::q4_1, "q4_1", 20, 32},
    {DType::q5_0, "q5_0", 22, 32},
    {DType::q5_1, "q5_1", 24, 32},
    {DType::q8_0, "q8_0", 34, 32},
    {DType::q2_k, "q2_k", 84, 256},
    {DType::q3_k, "q3_k", 110, 256},
    {DType::q4_k, "q4_k", 144, 256},
    {DType::q5_k, "q5_k", 176, 256},
    {DType::q6_k, "q6_k", 210, 256},
    {DType::iq4_nl, "iq4_nl", 18, 32},
    {DType::iq4_xs, "iq4_xs", 136, 256},
    {DType::mxfp4, "mxfp4", 17, 32},
    {DType::iq1_s, "iq1_s", 50, 256},
    {DType::iq1_m, "iq1_m", 56, 256},
    {DType::iq2_xxs, "iq2_xxs", 66, 256},
    {DType::iq2_xs, "iq2_xs", 74, 256},
    {DType::iq2_s, "iq2_s", 82, 256},
    {DType::iq3_xxs, "iq3_xxs", 98, 256},
    {DType::iq3_s, "iq3_s", 110, 256},
    {DType::tq1_0, "tq1_0", 54, 256},
    {DType::tq2_0, "tq2_0", 66, 256},
    {DType::nvfp4, "nvfp4", 36, 64},
    {DType::q1_0, "q1_0", 18, 128},
    {DType::q2_0, "q2_0", 18, 64},
    {DType::f8_e4m3, "f8_e4m3", 32, 32},
    {DType::fp8, "fp8", 36, 32},
    {DType::int4, "int4", 20, 32},
    {DType{}, "an unknown type", 0},
};
inline constexpr unsigned kTypeCount = sizeof kTypes / sizeof kTypes[0] - 1;

constexpr const TypeInfo& info_of(DType dtype) {
  const auto index = static_cast<unsigned>(dtype);
  return kTypes[index < kTypeCount ? index : kTypeCount];
}

}  // namespace detail

CLIFFLESS_API std::string_view name_of(DType dtype);

/// The weights in a block of a quantized format, and 1 for other types.
constexpr std::int64_t block_size(DType dtype) { return detail::info_of(dtype).block; }

/// Bytes an element, or a block.
constexpr std::int64_t size_of(DType dtype) { return detail::info_of(dtype).bytes; }

constexpr bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }
constexpr bool is_quantized(DType dtype) { return block_size(dtype) > 1; }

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
