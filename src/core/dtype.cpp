#include "core/dtype.hpp"

#include <array>

namespace cliffless {
namespace {

constexpr std::array<std::string_view, 20> kNames = {
    "f32",     "f64",         "f16",         "bf16",    "c64",  "c128", "f8_e4m3fn",
    "f8_e5m2", "f8_e4m3fnuz", "f8_e5m2fnuz", "f8_e8m0", "bool", "i8",   "i16",
    "i32",     "i64",         "u8",          "u16",     "u32",  "u64"};
static_assert(kNames.size() == static_cast<std::size_t>(DType::u64) + 1);

}  // namespace

std::string_view name_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "an unknown type";
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (std::size_t index = 0; index < kNames.size(); ++index) {
    if (kNames[index] == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

}  // namespace cliffless
