#pragma once

#include <cliffless/model.hpp>
#include <map>
#include <string>
#include <vector>

#include "io/mapped_file.hpp"

namespace cliffless {

struct [[gnu::visibility("hidden")]] Model::Contents {
  struct Tensor {
    View view;
    /// If not empty, the error to give in place of the view.
    std::string defect;
  };

  /// Throws FormatError if the name is taken.
  void add(const MappedFile& file, const std::string& name, Tensor tensor);

  std::vector<MappedFile> files;
  std::vector<std::string> names;
  std::map<std::string, Tensor, std::less<>> tensors;
  std::map<std::string, std::string> metadata;
};

/// The defect of a tensor of that type.
std::string unreadable_type(const MappedFile& file, std::string_view name, std::string_view type);

}  // namespace cliffless
