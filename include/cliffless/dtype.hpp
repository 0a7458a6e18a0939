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
  constexpr std::uint8_t kSizes[32] = {4, 8, 2, 2, 8, 16, 1, 1, 1, 1, 1, 1, 1, 2, 4, 8, 1, 2, 4, 8};
  return kSizes[static_cast<unsigned>(dtype) % 32];
}

constexpr DType dtype_of(const float* /*element*/) { return DType::f32; }
constexpr DType dtype_of(const double* /*element*/) { return DType::f64; }
constexpr DType dtype_of(const Float16* /*element*/) { return DType::f16; }
constexpr DType dtype_of(const BFloat16* /*element*/) { return DType::bf16; }

}  // namespace cliffless
