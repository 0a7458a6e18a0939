// Builds messages.
#pragma once

#include <charconv>
#include <cliffless/view.hpp>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "core/front_ends.hpp"

namespace cliffless {

std::string_view name_of(Device::Kind kind);

std::ostream& operator<<(std::ostream& out, DType dtype);
/// As NumPy prints a shape: "(3, 4)", "(3,)".
std::ostream& operator<<(std::ostream& out, const Dims& dims);

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return std::move(out).str();
}

/// Refuses a bad argument. Out of line, so that checks cost their callers a compare and a jump.
template <class Error = std::invalid_argument, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  throw Error(concat(parts...));
}

/// Text from a file or an argument, with control characters made visible.
CLIFFLESS_FOR_FRONT_ENDS std::string printable(std::string_view text);

std::vector<std::string_view> split(std::string_view text, char separator);

/// The number that is all of `text`.
template <class Number = std::int64_t>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

}  // namespace cliffless
