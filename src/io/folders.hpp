// A model's folder, as Transformers, Diffusers and the hub's cache lay it out.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace cliffless {

/// A file of the folder's model: its weights, one of their shards, or their index. Throws
/// FormatError if the folder does not hold one whole model.
std::filesystem::path model_in(const std::filesystem::path& given);

/// A value in the folder's config.json or in that file's text_config, as text; of a list, the
/// first.
std::optional<std::string> config_value(const std::filesystem::path& folder, std::string_view key);

/// The hub's cache keeps files by their hashes, and snapshots of links that have their names.
/// Throws FormatError if this is such a file, and only one shard of a model.
void refuse_if_cached_shard(const std::filesystem::path& file);

}  // namespace cliffless
