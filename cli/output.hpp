// What the commands print with.
#pragma once

#include <cliffless/device.hpp>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "core/text.hpp"

namespace cliffless::cli {

using Json = nlohmann::ordered_json;

/// Of every JSON object that a command prints. docs/cli.md lists the fields.
inline constexpr int kJsonVersion = 1;

void print_json(const Json& value);

/// "12.3 us".
std::string format_seconds(double seconds);

/// Replaces the progress line, if stderr is a terminal. Empty text clears it.
void show_progress(std::string_view text);

/// Refuses a path where no file can be written, before the work that it is for.
void check_can_write(const char* option, const std::string& path);

/// From now on a first Ctrl-C only makes `interrupted` true. A second ends the program.
void catch_interrupts();
bool interrupted();
/// The exit status after that.
inline constexpr int kInterrupted = 130;

/// " --offset 16", which follows a problem's word, or nothing for 0.
std::string offset_flag(std::int64_t offset);

/// "2 threads", or "opencl:0".
std::string place_of(Device device, int threads);

}  // namespace cliffless::cli
