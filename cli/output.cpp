#include "output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace cliffless::cli {

void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', true, Json::error_handler_t::replace));
}

std::string printable(std::string_view text) {
  std::string result;
  unsigned char previous = 0;
  for (const unsigned char c : text) {
    const bool c1_control = previous == 0xC2 && c >= 0x80 && c < 0xA0;
    if (c1_control) result.pop_back();
    result += c < 0x20 || c == 0x7F || c1_control ? fmt::format("\\x{:02x}", c)
                                                  : std::string(1, static_cast<char>(c));
    previous = c;
  }
  return result;
}

std::string format_seconds(double seconds) {
  const char* unit = "s";
  for (const char* smaller : {"ms", "us", "ns"}) {
    if (seconds >= 1) break;
    seconds *= 1000;
    unit = smaller;
  }
  return fmt::format("{:.{}f} {}", seconds, seconds < 10 ? 2 : 1, unit);
}

void show_progress(std::string_view text) {
  if (isatty(STDERR_FILENO) == 0) return;
  std::fflush(stdout);
  fmt::print(stderr, "\r\x1b[K{}", printable(text.substr(0, 78)));
}

}  // namespace cliffless::cli
