// Which files make up one model: those that an index lists, or those whose names count them.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "io/mapped_file.hpp"

namespace cliffless {

/// Maps a file of a model, and refuses what a failed download leaves.
MappedFile open_weights(const std::filesystem::path& path);

/// Whether there is anything of that name, even a broken link.
bool is_present(const std::filesystem::path& path);

/// The names in a folder, sorted, without hidden ones. Empty if it is no folder, or one that
/// the user may not list.
std::set<std::string> names_in(const std::filesystem::path& folder);

/// NAME.safetensors.index.json, or with a variant NAME.safetensors.index.fp16.json.
bool is_index_name(std::string_view name);

/// A name such as model-00001-of-00003.safetensors, with any number of digits.
struct ShardName {
  std::string before;
  std::string number;
  /// From the "-of-" on.
  std::string after;
  std::int64_t count = 0;

  static std::optional<ShardName> of(std::string_view name);
  /// The same for all the shards of one model.
  std::string family() const { return before + '/' + after; }
};

/// All the shards that `file` is one of by its name, in order, or else that file alone. Throws
/// std::filesystem::filesystem_error for one that is missing.
std::vector<std::filesystem::path> numbered_shards(const std::filesystem::path& file);

/// The files that an index lists, in order. Throws as above.
std::set<std::filesystem::path> listed_shards(const MappedFile& index);

/// The index that lists this safetensors file, if there is one beside it or a folder up.
std::optional<std::filesystem::path> index_of(const std::filesystem::path& file);

}  // namespace cliffless
