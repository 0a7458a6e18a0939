// Opens the whole of a model from any path that stands for it. docs/models.md has the rules.
#include "io/folders.hpp"
#include "io/gguf.hpp"
#include "io/safetensors.hpp"
#include "io/shards.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;
using Contents = std::shared_ptr<Model::Contents>;

bool is_gguf(const MappedFile& file) {
  return file.bytes().starts_with("GGUF") || file.path().extension() == ".gguf";
}

GgufSplit add_file(Model::Contents& contents, MappedFile file) {
  if (is_gguf(contents.files.emplace_back(std::move(file)))) return read_gguf(contents);
  read_safetensors(contents);
  return {};
}

/// GGUF's shards also say where they belong, which llama.cpp checks as this does.
Contents read_shards(const std::vector<fs::path>& shards) {
  Contents contents = std::make_shared<Model::Contents>();
  std::optional<std::int64_t> tensors;
  for (std::int64_t i = 0; i < std::ssize(shards); ++i) {
    const GgufSplit split = add_file(*contents, open_weights(shards[i]));
    if (split.count.value_or(1) <= 1) continue;
    if (split.count != std::ssize(shards)) {
      refuse_file(shards[i], "it is one of ", *split.count,
                  " shards, which must keep their names, such as NAME-00001-of-00003.gguf");
    }
    if (split.number.value_or(i) != i)
      refuse_file(shards[i], "it has the name of shard ", i + 1, ", but split.no ", *split.number);
    if (i == 0) tensors = split.tensors;
  }
  contents->sort_names();
  if (tensors && tensors != std::ssize(contents->names)) {
    refuse_file(shards[0], "the model has ", *tensors, " tensors, but its shards hold ",
                contents->names.size(), "; they are from different versions of it");
  }
  return contents;
}

Contents read_listed(const MappedFile& index) {
  const std::set<fs::path> shards = listed_shards(index);
  Contents contents = read_shards({shards.begin(), shards.end()});
  walk_index(index, [&](std::string_view tensor, std::string_view shard) {
    if (contents->find(tensor) == nullptr)
      refuse_file(index.path(), "it lists tensor '", tensor, "' in ", shard, ", which lacks it");
  });
  return contents;
}

/// Whether it says that it has no other shards, as a merged file does whatever its name.
bool is_whole_gguf(const MappedFile& file) {
  Model::Contents alone;
  const GgufSplit split = add_file(alone, file);
  return split.count && split.count <= 1;
}

Contents read_model(const fs::path& entry) {
  const MappedFile named = open_weights(entry);
  if (entry.extension() == ".json") return read_listed(named);
  // A link may be named as a shard, as in the hub's cache, or lead to a file that is.
  for (fs::path file = entry;; file = file.parent_path() / fs::read_symlink(file)) {
    if (const auto index = is_gguf(named) ? std::nullopt : index_of(file))
      return read_listed(MappedFile(*index));
    if (ShardName::of(file.filename().native()) && !(is_gguf(named) && is_whole_gguf(named)))
      return read_shards(numbered_shards(file));
    if (!fs::is_symlink(file)) break;
  }
  if (!is_gguf(named)) refuse_if_cached_shard(entry);
  return read_shards({entry});
}

}  // namespace

Model load(const fs::path& path) {
  const fs::path entry = fs::is_directory(path) ? model_in(path) : path;
  const Contents contents = read_model(entry);
  // The working directory may change before a layer is asked for, or be gone already.
  std::error_code ignored;
  contents->layers.folder = fs::absolute(entry, ignored).parent_path();
  return Model(contents);
}

}  // namespace cliffless
