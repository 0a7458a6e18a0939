// Finds the files of a model from any path that stands for it.
#include <set>

#include "io/gguf.hpp"
#include "io/safetensors.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;

/// Shards are named NAME-00001-of-00003.EXTENSION. Any other file is its own only shard.
class Shards {
 public:
  explicit Shards(const fs::path& any) : path_(any), stem_(any.stem().string()) {
    if (stem_.size() < kSuffix) return;
    const std::string_view suffix = std::string_view(stem_).substr(stem_.size() - kSuffix);
    const int index = parse_number<int>(suffix.substr(1, 5)).value_or(0);
    const int count = parse_number<int>(suffix.substr(10)).value_or(0);
    if (suffix[0] == '-' && suffix.substr(6, 4) == "-of-" && index >= 1 && index <= count)
      count_ = count;
  }

  int count() const { return count_; }

  fs::path operator[](int index) const {
    if (count_ == 1) return path_;
    std::string name = stem_;
    name.replace(name.size() - kSuffix + 1, 5, std::to_string(100001 + index).substr(1));
    return path_.parent_path() / (name + path_.extension().string());
  }

 private:
  static constexpr std::size_t kSuffix = std::string_view("-00001-of-00003").size();

  fs::path path_;
  std::string stem_;
  int count_ = 1;
};

fs::path model_in(const fs::path& folder) {
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(fs::symlink_status(folder / usual))) return folder / usual;
  }
  std::set<fs::path> indexes;
  std::set<fs::path> weights;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const std::string name = path.filename().string();
    if (name.starts_with('.')) continue;
    if (name.ends_with(".safetensors.index.json")) indexes.insert(path);
    if (name.ends_with(".safetensors") || name.ends_with(".gguf")) weights.insert(Shards(path)[0]);
  }
  const std::set<fs::path>& found = indexes.empty() ? weights : indexes;
  if (found.empty()) refuse_file(folder, "the folder holds no GGUF or safetensors file");
  if (found.size() == 1) return *found.begin();
  std::string names;
  for (const fs::path& path : found) names += concat(' ', path.filename().string());
  refuse_file(folder, "the folder holds several models; name one of", names);
}

MappedFile open_file(const fs::path& path, const fs::path& asked) {
  if (path != asked && !fs::exists(path)) {
    throw fs::filesystem_error("a file of the model is missing", path,
                               std::make_error_code(std::errc::no_such_file_or_directory));
  }
  MappedFile file(path);
  file.refuse_if_not_weights();
  return file;
}

}  // namespace

Model load(const fs::path& path) {
  const fs::path entry = fs::is_directory(path) ? model_in(path) : path;
  const auto contents = std::make_shared<Model::Contents>();
  const auto read = [&](const fs::path& shard) {
    const MappedFile& file = contents->files.emplace_back(open_file(shard, path));
    const bool gguf = file.bytes().starts_with("GGUF") || shard.extension() == ".gguf";
    (gguf ? read_gguf : read_safetensors)(file, *contents);
  };
  const MappedFile first = open_file(entry, path);
  if (entry.extension() != ".json") {
    const Shards shards(entry);
    for (int index = 0; index < shards.count(); ++index) read(shards[index]);
    const auto parts = contents->metadata.find("split.count");
    if (parts != contents->metadata.end() && parse_number(parts->second) > shards.count()) {
      refuse_file(entry, "it is one of ", parts->second,
                  " shards, which must keep their names, such as NAME-00001-of-00003.gguf");
    }
    return Model(contents);
  }
  const std::map<std::string, std::string> index = read_safetensors_index(first);
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : index) shards.insert(shard);
  for (const std::string& shard : shards) read(entry.parent_path() / shard);
  for (const auto& [tensor, shard] : index) {
    if (!contents->tensors.contains(tensor))
      refuse_file(entry, "it lists tensor '", tensor, "' in ", shard, ", which lacks it");
  }
  return Model(contents);
}

}  // namespace cliffless
