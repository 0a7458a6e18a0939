// Quantized layers that a safetensors checkpoint stores as several tensors. docs/models.md has
// their names and layouts.
#pragma once

#include <array>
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

  /// The ends of the names of a layer's scales and zeros.
  static constexpr std::array kScalesAndZeros = {
      ".scales", ".qzeros", ".weight_scale", ".weight_scale_inv", ".weight_zero_point", "_scales"};

  struct Made {
    Buffer memory;
    View view;
    /// As in ReorderedLayer.
    std::vector<std::int64_t> order{};
  };
  /// Rearranges a layer that it contains, once. Throws FormatError for a variant that cannot be
  /// read. Only with `reorders` may the result have an order.
  const Made& at(const Model& model, const std::string& name, bool reorders);

  /// Where config.json is.
  std::filesystem::path folder;
  using Settings = std::map<std::string, std::string, std::less<>>;

 private:
  std::mutex mutex_;
  std::optional<std::vector<std::string>> names_;
  std::optional<Settings> settings_;
  std::map<std::pair<std::string, bool>, Made> made_;
};

}  // namespace cliffless
