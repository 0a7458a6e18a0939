#include "core/dtype.hpp"

#include <algorithm>
#include <span>

namespace cliffless {
namespace {

constexpr std::span<const detail::TypeInfo> kKnown(detail::kTypes, detail::kTypeCount);
static_assert(std::ranges::all_of(kKnown, [](const detail::TypeInfo& type) {
  return &detail::info_of(type.dtype) == &type &&
         is_quantized(type.dtype) == (type.dtype >= DType::q4_0);
}));

}  // namespace

std::string_view name_of(DType dtype) { return detail::info_of(dtype).name; }

std::string quantized_names() {
  std::string names;
  for (const detail::TypeInfo& type : kKnown.last(kQuantFormats))
    names.append(names.empty() ? "" : ", ").append(type.name);
  return names;
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (const detail::TypeInfo& type : kKnown) {
    if (type.name == name) return type.dtype;
  }
  return std::nullopt;
}

}  // namespace cliffless
