// A safetensors file is a little-endian u64, that many bytes of JSON, then the tensors' data with
// no gaps. The JSON maps each name to a dtype, a shape, and a range counted from the data's start.
#include "io/safetensors.hpp"

#include <algorithm>
#include <array>

#include "core/scalar.hpp"
#include "io/json_walk.hpp"

namespace cliffless {
namespace {

using Kind = JsonEvent::Kind;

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

/// A list of sizes of any length, of which it keeps the first 8.
struct Sizes {
  bool valid = false;
  Dims first;
  std::uint32_t count = 0;
  std::uint64_t product = 1;
  bool overflows = false;

  /// `depth` is 0 for the list itself.
  void add(const JsonEvent& event, std::size_t depth) {
    if (depth == 0) {
      if (event.kind != Kind::end) *this = {.valid = event.kind == Kind::array, .first = {}};
      return;
    }
    valid = valid && event.kind == Kind::size && event.size < 1ULL << 62;
    if (count++ < kMaxRank) first.push_back(static_cast<std::int64_t>(event.size));
    overflows |= __builtin_mul_overflow(product, event.size, &product);
  }
};

/// What the header has said so far of one tensor.
struct Fields {
  std::optional<std::string> dtype;
  Sizes shape;
  Sizes range;

  void add(const JsonEvent& event) {
    const std::string& field = event.keys[1];
    const std::size_t depth = event.keys.size() - 2;
    if (field == "shape") shape.add(event, depth);
    if (field == "data_offsets") range.add(event, depth);
    if (field == "dtype" && depth == 0 && event.kind == Kind::string) dtype = event.text;
  }
};

struct Entry {
  std::string name;
  Model::Contents::Tensor tensor;
};

/// Its offset counts from the start of the data.
Entry entry_of(const std::string& name, const Fields& fields, Model::Contents& contents) {
  const auto& [type, shape, range] = fields;
  const auto fail = [&](const auto&... why) {
    refuse_file(contents.files.back().path(), "tensor '", name, "' ", why...);
  };
  if (!type) fail("has no dtype");
  if (!range.valid || !shape.valid)
    fail("needs a list of sizes as its ", range.valid ? "shape" : "data_offsets");
  if (range.count != 2 || range.first[0] > range.first[1])
    fail("has data_offsets that are not a start and an end");
  const auto* known = std::ranges::find(kTypes, *type, &std::pair<std::string_view, DType>::first);
  const auto dtype = known != kTypes.end() ? std::optional(known->second) : std::nullopt;
  Model::Contents::Tensor tensor = contents.describe(dtype, *type, shape.first, shape.count);
  tensor.offset = range.first[0];
  tensor.bytes = range.first[1] - range.first[0];
  std::uint64_t bytes = 0;
  if (dtype && (shape.overflows || __builtin_mul_overflow(shape.product, size_of(*dtype), &bytes) ||
                bytes != tensor.bytes)) {
    fail("has ", tensor.bytes, " bytes, which does not fit its type ", *type, " and shape ",
         shape.first);
  }
  return {name, tensor};
}

/// Adds the notes, and returns the tensors in the header's order.
std::deque<Entry> read_header(std::string_view header, Model::Contents& contents) {
  std::deque<Entry> entries;
  Fields fields;
  bool has_notes = false;
  JsonWriter note;
  walk_json(contents.files.back(), header, [&](const JsonEvent& event) {
    const std::size_t depth = event.keys.size();
    if (event.keys[0] != "__metadata__") {
      if (depth > 1) {
        fields.add(event);
      } else if (event.kind != Kind::object) {
        entries.push_back(entry_of(event.keys[0], std::exchange(fields, {}), contents));
      }
    } else if (depth == 1) {
      has_notes = event.kind == Kind::object;
    } else if (has_notes && depth == 2 && event.kind == Kind::string) {
      contents.add_note(event.keys[1], event.text);
    } else if (has_notes && note.add(event)) {
      contents.add_note(event.keys[1], note.take());
    }
  });
  return entries;
}

}  // namespace

void read_safetensors(Model::Contents& contents) {
  const MappedFile& file = contents.files.back();
  file.require(8, "the length of its header");
  const auto length = read_as<std::uint64_t>(file.bytes().data());
  if (length > kLongestJson) {
    refuse_file(file.path(), "not a safetensors file: its header would have ", length,
                " bytes, and the limit is ", kLongestJson);
  }
  const std::uint64_t start = 8 + length;
  file.require(start, "its header");

  std::deque<Entry> entries = read_header(file.bytes().substr(8, length), contents);
  std::ranges::sort(entries, {}, [](const Entry& entry) {
    return std::tie(entry.tensor.offset, entry.tensor.bytes, entry.name);
  });
  std::uint64_t end = 0;
  if (contents.names.empty()) contents.names.reserve(entries.size());
  // Each entry's memory serves again for the tensors that follow.
  for (; !entries.empty(); entries.pop_front()) {
    auto& [name, tensor] = entries.front();
    if (tensor.offset != end) {
      refuse_file(file.path(), "tensor '", name, "' starts at offset ", tensor.offset,
                  ", but the data before it ends at ", end);
    }
    end += tensor.bytes;
    tensor.offset += start;
    contents.add(std::move(name), tensor);
  }
  file.require(start + end, "its tensors");
  if (file.bytes().size() > start + end) {
    refuse_file(file.path(), "expected ", start + end, " bytes, but the file has ",
                file.bytes().size());
  }
}

void walk_index(const MappedFile& index,
                FunctionRef<void(std::string_view, std::string_view)> visit) {
  const auto fail = [&] {
    refuse_file(index.path(),
                "not a safetensors index: it has no weight_map from tensors to files");
  };
  bool any = false;
  walk_json(index, index.bytes(), [&](const JsonEvent& event) {
    if (event.keys[0] != "weight_map") return;
    if (event.keys.size() == 1) {
      if (event.kind == Kind::array) fail();
      return;
    }
    if (event.kind != Kind::string) fail();
    visit(event.keys[1], event.text);
    any = true;
  });
  if (!any) fail();
}

}  // namespace cliffless
