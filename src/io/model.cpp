#include "io/contents.hpp"

namespace cliffless {

void Model::Contents::add(const MappedFile& file, const std::string& name, Tensor tensor) {
  if (!tensors.emplace(name, std::move(tensor)).second) {
    refuse_file(file.path(), "tensor '", name, "' occurs twice in the model");
  }
  names.push_back(name);
}

std::string unreadable_type(const MappedFile& file, std::string_view name, std::string_view type) {
  return concat(file.path().string(), ": tensor '", name, "' has type ", type,
                ", which cliffless cannot read");
}

Model::Model(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

const std::vector<std::string>& Model::names() const { return contents_->names; }

bool Model::contains(std::string_view name) const { return contents_->tensors.contains(name); }

View Model::at(std::string_view name) const {
  const auto found = contents_->tensors.find(name);
  if (found == contents_->tensors.end()) {
    throw std::out_of_range(concat("the model has no tensor '", name, "'"));
  }
  if (!found->second.defect.empty()) throw FormatError(found->second.defect);
  return found->second.view;
}

const std::map<std::string, std::string>& Model::metadata() const { return contents_->metadata; }

}  // namespace cliffless
