// The series that `cliffless sweep` walks.
#pragma once

#include "survey/cliffs.hpp"

namespace cliffless::cli {

/// Of every operation. The quick ones are fewer and smaller.
std::vector<Series> default_series(int threads, bool quick);

/// The sizes that a word with lists and ranges stands for.
Series sizes_series(const std::string& word, int threads, bool cold);

}  // namespace cliffless::cli
