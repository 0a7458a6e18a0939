// A safetensors file is a little-endian u64, that many bytes of JSON, then the tensors' data with
// no gaps. The JSON maps each name to a dtype, a shape, and a range counted from the data's start.
#include "io/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/scalar.hpp"

namespace cliffless {
namespace {

using nlohmann::json;

constexpr std::uint64_t kLongestHeader = 100'000'000;
constexpr int kDeepestNesting = 32;
constexpr int kMostValues = 10'000'000;

constexpr std::array<std::pair<std::string_view, DType>, 19> kTypes = {{
    {"F32", DType::f32},
    {"F64", DType::f64},
    {"F16", DType::f16},
    {"BF16", DType::bf16},
    {"C64", DType::c64},
    {"F8_E4M3", DType::f8_e4m3fn},
    {"F8_E5M2", DType::f8_e5m2},
    {"F8_E4M3FNUZ", DType::f8_e4m3fnuz},
    {"F8_E5M2FNUZ", DType::f8_e5m2fnuz},
    {"F8_E8M0", DType::f8_e8m0},
    {"BOOL", DType::boolean},
    {"I8", DType::i8},
    {"I16", DType::i16},
    {"I32", DType::i32},
    {"I64", DType::i64},
    {"U8", DType::u8},
    {"U16", DType::u16},
    {"U32", DType::u32},
    {"U64", DType::u64},
}};

/// Parsed JSON takes many times its text in memory, so the limits are checked first.
void check_limits(const MappedFile& file, std::string_view text) {
  int depth = 0;
  int values = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kDeepestNesting) {
      refuse_file(file.path(), "its JSON is nested more than ", kDeepestNesting, " deep");
    }
    if ((c == ',' || c == '[' || c == '{') && ++values > kMostValues) {
      refuse_file(file.path(), "its JSON has more than ", kMostValues, " values");
    }
  }
}

json parse_object(const MappedFile& file, std::string_view text) {
  check_limits(file, text);
  try {
    json parsed = json::parse(text);
    if (parsed.is_object()) return parsed;
  } catch (const json::exception& error) {
    refuse_file(file.path(), "its JSON is damaged: ", error.what());
  }
  refuse_file(file.path(), "its JSON is not an object");
}

struct Entry {
  std::string name;
  std::string dtype;
  std::vector<std::uint64_t> shape;
  std::uint64_t begin;
  std::uint64_t end;
};

Entry read_entry(const MappedFile& file, const std::string& name, const json& fields) {
  const auto numbers = [&](const char* key) {
    const auto is_size = [](const json& x) {
      return x.is_number_unsigned() && x.get<std::uint64_t>() < 1ULL << 62;
    };
    if (!fields.contains(key) || !fields[key].is_array() ||
        !std::all_of(fields[key].begin(), fields[key].end(), is_size)) {
      refuse_file(file.path(), "tensor '", name, "' needs a list of sizes as its ", key);
    }
    return fields[key].get<std::vector<std::uint64_t>>();
  };
  if (!fields.contains("dtype") || !fields["dtype"].is_string()) {
    refuse_file(file.path(), "tensor '", name, "' has no dtype");
  }
  const std::vector<std::uint64_t> range = numbers("data_offsets");
  if (range.size() != 2 || range[0] > range[1]) {
    refuse_file(file.path(), "the data_offsets of tensor '", name, "' are not a start and an end");
  }
  return {name, fields["dtype"].get<std::string>(), numbers("shape"), range[0], range[1]};
}

Model::Contents::Tensor describe(const MappedFile& file, const Entry& entry, const char* data) {
  const auto defect = [&](const auto&... why) {
    return Model::Contents::Tensor{
        {}, concat(file.path().string(), ": tensor '", entry.name, "' ", why...)};
  };
  const auto* type =
      std::ranges::find(kTypes, entry.dtype, &std::pair<std::string_view, DType>::first);
  if (type == kTypes.end()) return {{}, unreadable_type(file, entry.name, entry.dtype)};
  auto bytes = static_cast<std::uint64_t>(size_of(type->second));
  bool overflows = false;
  for (const std::uint64_t extent : entry.shape)
    overflows |= __builtin_mul_overflow(bytes, extent, &bytes);
  if (overflows || bytes != entry.end - entry.begin) {
    refuse_file(file.path(), "tensor '", entry.name, "' has ", entry.end - entry.begin,
                " bytes, which does not fit its type ", entry.dtype, " and shape ",
                json(entry.shape).dump());
  }
  if (entry.shape.size() > kMaxRank)
    return defect("has ", entry.shape.size(), " dimensions, and the limit is 8");
  Dims shape;
  for (const std::uint64_t extent : entry.shape) shape.push_back(static_cast<std::int64_t>(extent));
  return {View(data + entry.begin, type->second, shape), ""};
}

}  // namespace

void read_safetensors(const MappedFile& file, Model::Contents& contents) {
  file.require(8, "the length of its header");
  const auto length = read_as<std::uint64_t>(file.bytes().data());
  if (length > kLongestHeader) {
    refuse_file(file.path(), "not a safetensors file: its header would have ", length,
                " bytes, and the limit is ", kLongestHeader);
  }
  const std::uint64_t start = 8 + length;
  file.require(start, "its header");

  std::vector<Entry> entries;
  const json header = parse_object(file, file.bytes().substr(8, length));
  for (const auto& item : header.items()) {
    if (item.key() != "__metadata__") {
      entries.push_back(read_entry(file, item.key(), item.value()));
    } else if (item.value().is_object()) {
      for (const auto& note : item.value().items()) {
        contents.metadata.emplace(note.key(), note.value().is_string()
                                                  ? note.value().get<std::string>()
                                                  : note.value().dump());
      }
    }
  }
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
  });
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      refuse_file(file.path(), "tensor '", entry.name, "' starts at offset ", entry.begin,
                  ", but the data before it ends at ", end);
    }
    end = entry.end;
  }
  file.require(start + end, "its tensors");
  if (file.bytes().size() > start + end) {
    refuse_file(file.path(), "expected ", start + end, " bytes, but the file has ",
                file.bytes().size());
  }
  for (const Entry& entry : entries)
    contents.add(file, entry.name, describe(file, entry, file.bytes().data() + start));
}

std::map<std::string, std::string> read_safetensors_index(const MappedFile& file) {
  if (file.bytes().size() > kLongestHeader)
    refuse_file(file.path(), "an index may have at most ", kLongestHeader, " bytes");
  const json index = parse_object(file, file.bytes());
  try {
    return index.at("weight_map").get<std::map<std::string, std::string>>();
  } catch (const json::exception&) {
    refuse_file(file.path(), "not a safetensors index: it has no weight_map from tensors to files");
  }
}

}  // namespace cliffless
