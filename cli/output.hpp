// What the commands print with.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace cliffless::cli {

using Json = nlohmann::ordered_json;

/// Of every JSON object that a command prints. docs/cli.md lists the fields.
inline constexpr int kJsonVersion = 1;

void print_json(const Json& value);

/// Text from a file or an argument, with control characters made visible.
std::string printable(std::string_view text);

/// "12.3 us".
std::string format_seconds(double seconds);

/// Replaces the progress line, if stderr is a terminal. Empty text clears it.
void show_progress(std::string_view text);

}  // namespace cliffless::cli
