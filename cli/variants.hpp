// The series of `cliffless sweep` that give one piece of work in the forms that callers have it in.
// Each holds its later points to the first, which is the plain form.
#pragma once

#include "survey/cliffs.hpp"

namespace cliffless::cli {

/// Operands that start past a cache line, beside aligned ones. The quick ones are fewer.
std::vector<Series> alignment_series(int threads, bool quick);

/// Stacks of rows beside the same rows flat, and sliced or padded operands beside contiguous ones.
std::vector<Series> view_series(int threads, bool quick);

/// A new shape on each call, beside the same calls each repeated.
std::vector<Series> shape_series(int threads, bool quick);

/// One of those, for the problems that a word with lists and ranges stands for. Refuses a word
/// whose problems cannot share their operands.
Series changing_series(const std::string& word, int threads);

}  // namespace cliffless::cli
