#include "io/shards.hpp"

#include <map>

#include "io/safetensors.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kUsualIndex = "model.safetensors.index.json";

[[noreturn]] void refuse_missing(const fs::path& path) {
  throw fs::filesystem_error("a file of the model is missing", path,
                             std::make_error_code(std::errc::no_such_file_or_directory));
}

/// Calls `visit` with the name of each shard, and again only after another's.
void walk_shards(const MappedFile& index, FunctionRef<void(const fs::path&)> visit) {
  std::optional<std::string> last;
  walk_index(index, [&](std::string_view /*tensor*/, std::string_view shard) {
    if (last == shard) return;
    last = shard;
    visit(fs::path(shard).lexically_normal());
  });
}

/// Whether an index lists a shard, and so makes it a part of a larger model.
struct Listing {
  bool listed = false;
  bool among_others = false;

  Listing(const fs::path& index, const fs::path& shard) {
    walk_shards(open_weights(index),
                [&](const fs::path& each) { (each == shard ? listed : among_others) = true; });
  }
};

}  // namespace

MappedFile open_weights(const fs::path& path) {
  MappedFile file(path);
  file.refuse_if_not_weights();
  return file;
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  if (std::error_code ignored; !fs::is_directory(folder / ".", ignored)) return names;
  for (const fs::path& path :
       fs::directory_iterator(folder / ".", fs::directory_options::skip_permission_denied)) {
    if (!path.filename().native().starts_with('.')) names.insert(path.filename());
  }
  return names;
}

bool is_index_name(std::string_view name) {
  return name.ends_with(".json") && name.find(".safetensors.") != name.npos &&
         name.find(".index.") != name.npos;
}

std::optional<ShardName> ShardName::of(std::string_view name) {
  for (const std::string_view joint : {"-of-", "_of_"}) {
    const std::size_t middle = name.rfind(joint);
    if (middle == name.npos) continue;
    // With no other character, npos + 1 is 0.
    const std::size_t first = name.substr(0, middle).find_last_not_of(kDigits) + 1;
    const std::string_view number = name.substr(first, middle - first);
    const std::string_view rest = name.substr(middle + joint.size());
    const int count =
        parse_number<int>(rest.substr(0, rest.find_first_not_of(kDigits))).value_or(0);
    if (!parse_number<int>(number) || count == 0) continue;
    return ShardName{std::string(name.substr(0, first)), std::string(number),
                     std::string(name.substr(middle)), count};
  }
  return std::nullopt;
}

std::vector<fs::path> numbered_shards(const fs::path& file) {
  const std::optional<ShardName> own = ShardName::of(file.filename().native());
  if (!own) return {file};
  std::map<std::int64_t, fs::path> found = {{*parse_number(own->number), file}};
  for (const std::string& name : names_in(file.parent_path())) {
    const std::optional<ShardName> other = ShardName::of(name);
    if (other && other->family() == own->family())
      found.emplace(*parse_number(other->number), file.parent_path() / name);
  }
  // Shards that are counted from zero, as gpt-oss's, still go up to the count.
  std::vector<fs::path> shards;
  const std::int64_t last = std::max(own->count, found.rbegin()->first);
  for (std::int64_t number = found.contains(0) ? 0 : 1; number <= last; ++number) {
    std::string digits = std::to_string(number);
    digits.insert(0, own->number.size() - std::min(own->number.size(), digits.size()), '0');
    shards.push_back(found.contains(number)
                         ? found[number]
                         : file.parent_path() / (own->before + digits + own->after));
    if (!fs::exists(shards.back())) refuse_missing(shards.back());
  }
  return shards;
}

std::set<fs::path> listed_shards(const MappedFile& index) {
  std::set<fs::path> shards;
  walk_shards(index, [&](const fs::path& name) {
    if (name.empty() || name.is_absolute() || *name.begin() == "..")
      refuse_file(index.path(), "it lists '", name.string(), "', which is not inside its folder");
    const auto [shard, is_new] = shards.insert(index.path().parent_path() / name);
    if (is_new && !fs::exists(*shard)) refuse_missing(*shard);
  });
  return shards;
}

std::optional<fs::path> index_of(const fs::path& file) {
  const fs::path folder = file.parent_path();
  const fs::path name = file.filename();
  std::vector<fs::path> indexes;
  for (const std::string& each : names_in(folder)) {
    if (!is_index_name(each)) continue;
    try {
      const Listing listing(folder / each, name);
      if (!listing.listed) continue;
      // The names in an index of one file may be stale, since nothing needs them.
      if (!listing.among_others && name == "model.safetensors") return std::nullopt;
      if (each == kUsualIndex) return folder / each;
      indexes.push_back(folder / each);
    } catch (const std::runtime_error& error) {
      if (name == "model.safetensors" || ShardName::of(name.native())) continue;
      refuse_file(file,
                  "it may be one shard of a model, whose index cannot be read: ", error.what());
    }
  }
  if (indexes.size() > 1) {
    refuse_file(file, "it is a shard of several models; name the index of one, such as ",
                indexes[0].filename().string(), " or ", indexes[1].filename().string());
  }
  if (!indexes.empty()) return indexes[0];
  const fs::path place = fs::canonical(fs::absolute(file).parent_path());
  fs::path above = place.parent_path() / kUsualIndex;
  try {
    if (fs::exists(above) && Listing(above, place.filename() / name).listed) return above;
  } catch (const std::runtime_error&) {
    return std::nullopt;  // Another folder's damage is no reason to refuse this one.
  }
  return std::nullopt;
}

}  // namespace cliffless
