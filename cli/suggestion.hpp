#pragma once

#include <string>
#include <vector>

namespace cliffless::cli {

/// The name that a mistyped word is likeliest to mean, or nothing if none is close.
std::string suggestion(std::string_view word, const std::vector<std::string>& names);

}  // namespace cliffless::cli
