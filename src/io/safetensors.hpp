#pragma once

#include "core/function_ref.hpp"
#include "io/contents.hpp"

namespace cliffless {

/// Adds the tensors and metadata of the last of `contents.files`.
void read_safetensors(Model::Contents& contents);

/// Reads a model.safetensors.index.json, and calls `visit(tensor, shard)` with each pair of names.
void walk_index(const MappedFile& index,
                FunctionRef<void(std::string_view, std::string_view)> visit);

}  // namespace cliffless
