#pragma once

#include <cliffless/export.hpp>
#include <cliffless/view.hpp>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace cliffless {

/// A file is not what it should be. The message names the path and the cause.
class CLIFFLESS_API FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Column j of `w` is column order[j] of the layer, so it multiplies x[..., order]. An empty order
/// leaves the columns where they are.
struct ReorderedLayer {
  View w;
  std::span<const std::int64_t> order;
};

/// The tensors of a model, mapped read-only. Copies share the mapping, and views stay valid
/// while any copy lives.
class CLIFFLESS_API Model {
 public:
  struct Contents;

  explicit Model(std::shared_ptr<const Contents> contents);

  /// In the order of the data in the files.
  const std::vector<std::string>& names() const;
  /// Quantized layers that are stored as several tensors, as in GPTQ, AWQ and fp8 checkpoints. `at`
  /// takes these names too, and gives each as one matrix, in memory that the model keeps.
  const std::vector<std::string>& layers() const;
  bool contains(std::string_view name) const;
  /// Throws std::out_of_range for an unknown name, and FormatError for a tensor whose type or
  /// rank a View cannot describe, or a layer in a variant that is not read.
  View at(std::string_view name) const;
  /// The same, except for a layer whose `g_idx` shuffles its columns among the groups. `at` gives
  /// that as 16-bit weights, and this as blocks, in a quarter of the memory.
  ReorderedLayer reordered(std::string_view name) const;
  const std::map<std::string, std::string>& metadata() const;

 private:
  std::shared_ptr<const Contents> contents_;
};

/// Opens a GGUF or safetensors file, any shard of a model, its index, or the folder that holds
/// them.
CLIFFLESS_API Model load(const std::filesystem::path& path);

}  // namespace cliffless
