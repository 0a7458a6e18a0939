#pragma once

#include <filesystem>

namespace cliffless {

/// Of the library or the program that holds this code.
std::filesystem::path own_folder();

}  // namespace cliffless
