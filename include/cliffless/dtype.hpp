#pragma once

#include <cliffless/export.hpp>
#include <cstdint>
#include <string_view>

namespace cliffless {

/// Element types. Products take the first four; the others occur in model files.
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
};

/// An IEEE binary16 number, for storage.
struct Float16 {
  std::uint16_t bits;
};

/// The upper half of an IEEE binary32 number, for storage.
struct BFloat16 {
  std::uint16_t bits;
};

CLIFFLESS_API std::string_view name_of(DType dtype);

/// Bytes an element.
constexpr std::int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::c128:
      return 16;
    case DType::f64:
    case DType::c64:
    case DType::i64:
    case DType::u64:
      return 8;
    case DType::f32:
    case DType::i32:
    case DType::u32:
      return 4;
    case DType::f16:
    case DType::bf16:
    case DType::i16:
    case DType::u16:
      return 2;
    default:
      return 1;
  }
}

constexpr DType dtype_of(const float* /*element*/) { return DType::f32; }
constexpr DType dtype_of(const double* /*element*/) { return DType::f64; }
constexpr DType dtype_of(const Float16* /*element*/) { return DType::f16; }
constexpr DType dtype_of(const BFloat16* /*element*/) { return DType::bf16; }

}  // namespace cliffless
