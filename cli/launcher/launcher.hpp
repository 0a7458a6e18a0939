// The subcommands that start another program, or prepare for one. They read their own arguments,
// so that a build without CLI11 and fmt has them too.
#pragma once

#include <optional>
#include <span>

namespace cliffless::cli {

inline constexpr const char* kRunSummary =
    "Start a program with the BLAS drop-in, and the llama.cpp plug-in if one has been built";
inline constexpr const char* kPlugInSummary = "Build the plug-in for llama.cpp, and print its path";

/// The exit status, or nothing if `arguments`, which follow the command's name and end before a
/// null, are for another subcommand. It throws for bad input.
std::optional<int> launch(std::span<char*> arguments);

}  // namespace cliffless::cli
