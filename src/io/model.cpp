#include <numeric>

#include "core/scalar.hpp"
#include "io/contents.hpp"

namespace cliffless {
namespace {

void append_text(std::string& bytes, std::string_view text) {
  bytes.append(std::to_string(text.size())).append(1, ':').append(text);
}

/// What `append_text` put at the start of `bytes`, which moves past it.
std::string_view take_text(std::string_view& bytes) {
  const std::size_t colon = bytes.find(':');
  const std::string_view text = bytes.substr(colon + 1, *parse_number(bytes.substr(0, colon)));
  bytes.remove_prefix(colon + 1 + text.size());
  return text;
}

}  // namespace

Model::Contents::Tensor Model::Contents::describe(std::optional<DType> dtype, std::string_view type,
                                                  const Dims& shape, std::uint32_t rank) {
  const std::size_t details = details_.size();
  for (const std::int64_t extent : shape)
    details_.append(reinterpret_cast<const char*>(&extent), sizeof extent);
  if (!dtype) append_text(details_, type);
  return {.details = details,
          .file = static_cast<std::uint32_t>(files.size() - 1),
          .rank = rank,
          .dtype = dtype};
}

void Model::Contents::add(std::string name, const Tensor& tensor) {
  names.push_back(std::move(name));
  tensors.push_back(tensor);
}

void Model::Contents::add_note(std::string_view key, std::string_view value) {
  append_text(notes_, key);
  append_text(notes_, value);
}

void Model::Contents::sort_names() {
  const auto name_at = [&](std::size_t index) -> std::string_view { return names[index]; };
  sorted_.resize(names.size());
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::sort(sorted_, {}, name_at);
  const auto twice = std::ranges::adjacent_find(sorted_, {}, name_at);
  if (twice == sorted_.end()) return;
  refuse_file(files[tensors[twice[1]].file].path(), "tensor '", names[*twice],
              "' occurs twice in the model, also in ",
              files[tensors[*twice].file].path().filename().string());
}

const Model::Contents::Tensor* Model::Contents::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(
      sorted_, name, {}, [&](std::size_t index) -> std::string_view { return names[index]; });
  return found != sorted_.end() && names[*found] == name ? &tensors[*found] : nullptr;
}

Dims Model::Contents::shape_of(const Tensor& tensor) const {
  Dims shape;
  for (std::size_t axis = 0; axis < std::min<std::size_t>(tensor.rank, kMaxRank); ++axis)
    shape.push_back(read_as<std::int64_t>(&details_[tensor.details + 8 * axis]));
  return shape;
}

std::string_view Model::Contents::type_of(const Tensor& tensor) const {
  if (tensor.dtype) return name_of(*tensor.dtype);
  std::string_view rest = details_;
  rest.remove_prefix(tensor.details + 8 * std::min<std::size_t>(tensor.rank, kMaxRank));
  return take_text(rest);
}

const std::map<std::string, std::string>& Model::Contents::metadata() const {
  const std::lock_guard lock(mutex_);
  if (!metadata_.empty() || notes_.empty()) return metadata_;
  std::map<std::string, std::string> all;
  for (std::string_view rest = notes_; !rest.empty();) {
    const std::string_view key = take_text(rest);
    all.emplace(key, take_text(rest));
  }
  return metadata_ = std::move(all);
}

Model::Model(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

const std::vector<std::string>& Model::names() const { return contents_->names; }

const std::vector<std::string>& Model::layers() const {
  return contents_->layers.names(*contents_);
}

bool Model::contains(std::string_view name) const {
  return contents_->find(name) != nullptr || StoredLayers::contains(*contents_, name);
}

View Model::at(std::string_view name) const {
  const Contents::Tensor* tensor = contents_->find(name);
  if (tensor == nullptr && contains(name))
    return contents_->layers.at(*this, std::string(name), false).view;
  if (tensor == nullptr) throw std::out_of_range(concat("the model has no tensor '", name, "'"));
  const MappedFile& file = contents_->files[tensor->file];
  if (!tensor->dtype) {
    refuse_file(file.path(), "tensor '", name, "' has type ", contents_->type_of(*tensor),
                ", which cliffless cannot read");
  }
  if (tensor->rank > kMaxRank) {
    refuse_file(file.path(), "tensor '", name, "' has ", tensor->rank,
                " dimensions, and the limit is 8");
  }
  return {file.bytes().data() + tensor->offset, *tensor->dtype, contents_->shape_of(*tensor)};
}

ReorderedLayer Model::reordered(std::string_view name) const {
  if (!StoredLayers::contains(*contents_, name)) return {at(name), {}};
  const StoredLayers::Made& made = contents_->layers.at(*this, std::string(name), true);
  return {made.view, made.order};
}

const std::map<std::string, std::string>& Model::metadata() const { return contents_->metadata(); }

}  // namespace cliffless
