#include "output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>

namespace cliffless::cli {
namespace {

volatile std::sig_atomic_t interrupt_seen = 0;

}  // namespace

void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', true, Json::error_handler_t::replace));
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

void check_can_write(const char* option, const std::string& path) {
  if (std::filesystem::is_directory(path)) refuse(option, ": ", path, " is a folder; name a file");
  const std::filesystem::path place = std::filesystem::is_other(path)
                                          ? std::filesystem::path(path)
                                          : std::filesystem::absolute(path).parent_path();
  if (access(place.c_str(), W_OK) != 0)
    refuse(option, ": cannot write ", path, ": ", std::strerror(errno));
}

void catch_interrupts() {
  std::signal(SIGINT, [](int) {
    interrupt_seen = 1;
    std::signal(SIGINT, SIG_DFL);
  });
}

bool interrupted() { return interrupt_seen != 0; }

std::string offset_flag(std::int64_t offset) {
  return offset == 0 ? "" : fmt::format(" --offset {}", offset);
}

std::string place_of(Device device, int threads) {
  return device.kind == Device::Kind::cpu ? fmt::format("{} threads", threads) : to_string(device);
}

}  // namespace cliffless::cli
