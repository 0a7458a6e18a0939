#include "core/dtype.hpp"

#include <array>

namespace cliffless {
namespace {

constexpr std::array<std::string_view, 33> kNames = {
    "f32",     "f64",         "f16",         "bf16",    "c64",  "c128", "f8_e4m3fn",
    "f8_e5m2", "f8_e4m3fnuz", "f8_e5m2fnuz", "f8_e8m0", "bool", "i8",   "i16",
    "i32",     "i64",         "u8",          "u16",     "u32",  "u64",  "q4_0",
    "q4_1",    "q5_0",        "q5_1",        "q8_0",    "q2_k", "q3_k", "q4_k",
    "q5_k",    "q6_k",        "iq4_nl",      "iq4_xs",  "mxfp4"};
static_assert(kNames.size() == static_cast<std::size_t>(DType::mxfp4) + 1);

}  // namespace

std::string_view name_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "an unknown type";
}

std::string quantized_names() {
  std::string names;
  for (std::size_t index = kNames.size() - kQuantFormats; index < kNames.size(); ++index) {
    names.append(names.empty() ? "" : ", ").append(kNames[index]);
  }
  return names;
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (std::size_t index = 0; index < kNames.size(); ++index) {
    if (kNames[index] == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

}  // namespace cliffless
