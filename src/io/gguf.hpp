#pragma once

#include <optional>

#include "io/contents.hpp"

namespace cliffless {

/// Adds the tensors of a GGUF file (version 2 or 3), and its metadata that is not an array.
void read_gguf(const MappedFile& file, Model::Contents& contents);

/// For one of GGUF's ids of types, which are ggml's.
std::optional<DType> gguf_dtype(std::uint32_t id);

}  // namespace cliffless
