// Where the files that were installed with this command are.
#pragma once

#include <filesystem>

namespace cliffless::cli {

/// A shared library of ours, such as "cliffless_blas", or an empty path. In a build folder it lies
/// beside the command.
std::filesystem::path installed_library(std::string_view name);

std::filesystem::path installed_headers();

/// It has the plug-in's source in ggml/, and the internal headers that this includes.
std::filesystem::path installed_sources();

}  // namespace cliffless::cli
