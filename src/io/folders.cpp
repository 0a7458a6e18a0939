#include "io/folders.hpp"

#include <fstream>
#include <map>

#include "io/json_walk.hpp"
#include "io/shards.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

/// In the order in which Transformers and Diffusers look for them.
constexpr std::array kUsualNames = {"model.safetensors", "model.safetensors.index.json",
                                    "diffusion_pytorch_model.safetensors.index.json",
                                    "diffusion_pytorch_model.safetensors"};
constexpr std::array kPickleNames = {"pytorch_model.bin", "pytorch_model.bin.index.json",
                                     "diffusion_pytorch_model.bin"};

/// Its indexes, or with none a file for each model.
Names models_in(const fs::path& folder) {
  Names indexes;
  Names weights;
  Names families;
  for (const std::string& name : names_in(folder)) {
    if (is_index_name(name)) indexes.insert(name);
    if (!name.ends_with(".safetensors") && !name.ends_with(".gguf")) continue;
    const std::optional<ShardName> shard = ShardName::of(name);
    if (families.insert(shard ? shard->family() : name).second) weights.insert(name);
  }
  return indexes.empty() ? weights : indexes;
}

std::string list_of(const Names& names) {
  std::string list;
  for (const std::string& name : names) list += ' ' + name;
  return list;
}

/// The end of a message that sends the user a folder down, if there is anything there.
std::string hint_of_subfolders(const fs::path& folder) {
  Names found;
  for (const std::string& name : names_in(folder)) {
    if (!models_in(folder / name).empty()) found.insert(name);
  }
  return found.empty() ? "" : "; name one of the folders in it:" + list_of(found);
}

/// Of a repository in the hub's cache, the one that is loaded when no revision is named.
fs::path main_snapshot(const fs::path& repository) {
  std::string commit;
  if (!(std::ifstream(repository / "refs" / "main") >> commit)) {
    refuse_file(repository / "snapshots", "the cache has no main revision of this model",
                hint_of_subfolders(repository / "snapshots"));
  }
  return repository / "snapshots" / commit;
}

/// Whether a file is a whole model by its name, and not some extra head beside one.
bool names_a_whole_model(std::string_view name) {
  return name.ends_with(".gguf") || name.starts_with("model") ||
         name.starts_with("pytorch_model") || name.starts_with("diffusion_pytorch_model") ||
         name.starts_with("consolidated");
}

}  // namespace

fs::path model_in(const fs::path& given) {
  const bool is_cached = is_present(given / "snapshots") && is_present(given / "blobs");
  const fs::path folder = is_cached ? main_snapshot(given) : given;
  const auto has = [&](const char* name) { return is_present(folder / name); };
  if (has("adapter_config.json") &&
      (has("adapter_model.safetensors") || has("adapter_model.bin")) &&
      (std::ranges::any_of(kUsualNames, has) || std::ranges::any_of(kPickleNames, has))) {
    refuse_file(folder,
                "the folder holds a model and an adapter that changes its weights; merge the two, "
                "or name the file of either");
  }
  if (const auto named = config_value(folder, "transformers_weights")) return folder / *named;
  for (const char* usual : kUsualNames) {
    if (has(usual)) return folder / usual;
  }
  if (has("model_index.json")) {
    refuse_file(folder, "the folder holds a Diffusers pipeline of several models",
                hint_of_subfolders(folder));
  }
  const Names found = models_in(folder);
  for (const char* pickle : kPickleNames) {
    if (!has(pickle) || std::ranges::any_of(found, names_a_whole_model)) continue;
    refuse_file(folder, "the folder's model is a PyTorch checkpoint, ", pickle,
                "; convert it to safetensors", found.empty() ? "" : ", or name one of",
                list_of(found));
  }
  if (found.size() == 1) return folder / *found.begin();
  if (!found.empty())
    refuse_file(folder, "the folder holds several models; name one of", list_of(found));
  // This throws if the folder only seemed empty because it cannot be read.
  const fs::directory_iterator readable(folder);
  refuse_file(folder, "the folder holds no GGUF or safetensors file", hint_of_subfolders(folder));
}

std::optional<std::string> config_value(const fs::path& folder, std::string_view key) {
  if (!fs::is_regular_file(folder / "config.json")) return std::nullopt;
  const MappedFile config(folder / "config.json");
  if (config.bytes().find(key) == std::string_view::npos) return std::nullopt;
  // By how deep they lie.
  std::map<std::size_t, std::string> values;
  walk_python_json(config, [&](const JsonEvent& event) {
    const std::size_t depth = event.keys[0] == "text_config" ? 1 : 0;
    if (event.keys.size() > depth && event.keys[depth] == key && !event.text.empty())
      values.emplace(depth, event.text);
  });
  if (values.empty() || values.begin()->second == "null") return std::nullopt;
  return values.begin()->second;
}

void refuse_if_cached_shard(const fs::path& file) {
  const fs::path folder = fs::canonical(file).parent_path();
  if (folder.filename() != "blobs") return;
  std::error_code ignored;
  for (const fs::path& link :
       fs::recursive_directory_iterator(folder.parent_path() / "snapshots", ignored)) {
    if (!fs::equivalent(link, file, ignored)) continue;
    const std::optional<fs::path> index = index_of(link);
    if ((index ? listed_shards(MappedFile(*index)).size() : numbered_shards(link).size()) > 1)
      refuse_file(file, "it is one shard of a model in the hub's cache; name ", link.string());
  }
}

}  // namespace cliffless
