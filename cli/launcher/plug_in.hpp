// Builds the llama.cpp plug-in from an installation, and keeps it in the cache folder.
#pragma once

#include <filesystem>

namespace cliffless::cli {

/// The plug-in for a source tree of llama.cpp, which is compiled unless it has been before. It
/// becomes the current one.
std::filesystem::path plug_in_for(const std::filesystem::path& tree);

/// The one that `plug_in_for` gave last, or else one that CMake built, or else an empty path.
std::filesystem::path current_plug_in();

}  // namespace cliffless::cli
