// Quantized layers that a safetensors checkpoint stores as several tensors. docs/models.md has
// their names and layouts.
#pragma once

#include <cliffless/model.hpp>
#include <map>
#include <mutex>
#include <optional>

#include "platform/buffer.hpp"

namespace cliffless {

class StoredLayers {
 public:
  /// The layer whose codes a tensor holds, going by the tensors' names and types alone.
  static std::optional<std::string> layer_of(const Model::Contents& contents,
                                             std::string_view tensor);

  /// In the order of their codes.
  const std::vector<std::string>& names(const Model::Contents& contents);
  static bool contains(const Model::Contents& contents, std::string_view name);

  /// Rearranges a layer that it contains, once. Throws FormatError for a variant that cannot be
  /// read.
  View at(const Model& model, const std::string& name);

  /// Where config.json is.
  std::filesystem::path folder;

  struct Made {
    Buffer memory;
    View view;
  };

 private:
  std::mutex mutex_;
  std::optional<std::vector<std::string>> names_;
  std::map<std::string, Made, std::less<>> made_;
};

}  // namespace cliffless
