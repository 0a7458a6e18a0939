#pragma once

#include "io/contents.hpp"

namespace cliffless {

/// Adds the tensors of a GGUF file (version 2 or 3), and its metadata that is not an array.
void read_gguf(const MappedFile& file, Model::Contents& contents);

}  // namespace cliffless
