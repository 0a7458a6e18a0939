#pragma once

#include <cliffless/model.hpp>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/layers.hpp"
#include "io/mapped_file.hpp"

namespace cliffless {

/// A header may describe a million tensors in 70 bytes each, so this keeps about as much for one,
/// and makes its View when it is asked for.
struct [[gnu::visibility("hidden")]] Model::Contents {
  struct Tensor {
    /// From the start of its file.
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    /// Where `details_` has its extents, and then the name of a type that has no DType.
    std::size_t details = 0;
    std::uint32_t file = 0;
    std::uint32_t rank = 0;
    std::optional<DType> dtype;
  };

  static const Contents& of(const Model& model) { return *model.contents_; }

  /// A tensor of the last of `files`, with no place in it yet. `shape` has the first 8 extents.
  Tensor describe(std::optional<DType> dtype, std::string_view type, const Dims& shape,
                  std::uint32_t rank);
  void add(std::string name, const Tensor& tensor);
  /// Of two notes with one key, the first stays.
  void add_note(std::string_view key, std::string_view value);
  /// After the last `add`, and before any `find`. Throws FormatError if a name occurs twice.
  void sort_names();

  const Tensor* find(std::string_view name) const;
  Dims shape_of(const Tensor& tensor) const;
  std::string_view type_of(const Tensor& tensor) const;
  const std::map<std::string, std::string>& metadata() const;

  std::vector<MappedFile> files;
  std::vector<std::string> names;
  /// In the order of `names`.
  std::deque<Tensor> tensors;
  mutable StoredLayers layers;

 private:
  /// Indices into `names`, in the order of those.
  std::vector<std::size_t> sorted_;
  std::string details_;
  /// Keys and values by turns, each after its length. They become a map on demand.
  std::string notes_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::string> metadata_;
};

}  // namespace cliffless
