#pragma once

#include "io/contents.hpp"

namespace cliffless {

/// Adds the file's tensors and metadata.
void read_safetensors(const MappedFile& file, Model::Contents& contents);

/// Reads a model.safetensors.index.json: for each tensor, the name of its shard.
std::map<std::string, std::string> read_safetensors_index(const MappedFile& file);

}  // namespace cliffless
