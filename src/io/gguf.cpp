// A GGUF file is little-endian: "GGUF", a u32 version, u64 counts of tensors and keys, the keys
// with their values, each tensor's name, shape, type and offset, padding, and then the data.
#include "io/gguf.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "core/scalar.hpp"

namespace cliffless {
namespace {

constexpr std::uint64_t kMostEntries = 1'000'000;
constexpr int kDeepestArray = 8;
/// A tensor of an unknown type is taken to reach the next one.
constexpr std::uint64_t kUnknownSize = ~std::uint64_t{0};

/// A tensor type. Those with no DType are known only so that errors and sizes are right.
struct Type {
  std::uint32_t id;
  std::optional<DType> dtype;
  std::string_view name = dtype ? name_of(*dtype) : "";
  std::int64_t block = dtype ? block_size(*dtype) : 256;
  std::int64_t bytes = dtype ? size_of(*dtype) : 0;
};

std::optional<Type> type_of(std::uint32_t id) {
  using enum DType;
  static const Type types[] = {{0, f32},
                               {1, f16},
                               {2, q4_0},
                               {3, q4_1},
                               {6, q5_0},
                               {7, q5_1},
                               {8, q8_0},
                               {10, q2_k},
                               {11, q3_k},
                               {12, q4_k},
                               {13, q5_k},
                               {14, q6_k},
                               {20, iq4_nl},
                               {23, iq4_xs},
                               {24, i8},
                               {25, i16},
                               {26, i32},
                               {27, i64},
                               {28, f64},
                               {30, bf16},
                               {39, mxfp4},
                               {9, {}, "q8_1", 32, 36},
                               {15, {}, "q8_k", 256, 292},
                               {16, iq2_xxs},
                               {17, iq2_xs},
                               {18, iq3_xxs},
                               {19, iq1_s},
                               {21, iq3_s},
                               {22, iq2_s},
                               {29, iq1_m},
                               {34, tq1_0},
                               {35, tq2_0},
                               {40, nvfp4},
                               {41, q1_0},
                               {42, q2_0},
                               {43, f8_e4m3fn}};
  const Type* found = std::ranges::find(types, id, &Type::id);
  return found != std::end(types) ? std::optional(*found) : std::nullopt;
}

class Reader {
 public:
  explicit Reader(const MappedFile& file) : file_(file) {}

  std::uint64_t position() const { return position_; }

  /// Refuses a count of things that the rest of the file cannot hold.
  void expect(std::uint64_t count, std::uint64_t bytes_each) const {
    constexpr std::uint64_t kHuge = std::uint64_t{1} << 56;
    file_.require(position_ + std::min(count, kHuge) * bytes_each, "its header");
  }

  std::string_view take(std::uint64_t count, std::uint64_t bytes_each = 1) {
    expect(count, bytes_each);
    return file_.bytes().substr(std::exchange(position_, position_ + count * bytes_each),
                                count * bytes_each);
  }

  template <class T>
  T number() {
    return read_as<T>(take(sizeof(T)).data());
  }

  std::string_view text() { return take(number<std::uint64_t>()); }

  /// As text; an array is passed over.
  std::optional<std::string> value(std::uint32_t type, int depth = 0) {
    switch (type) {
      case 0:
        return concat(+number<std::uint8_t>());
      case 1:
        return concat(+number<std::int8_t>());
      case 2:
        return concat(number<std::uint16_t>());
      case 3:
        return concat(number<std::int16_t>());
      case 4:
        return concat(number<std::uint32_t>());
      case 5:
        return concat(number<std::int32_t>());
      case 6:
        return shortest(number<float>());
      case 7:
        return number<std::uint8_t>() != 0 ? "true" : "false";
      case kString:
        return std::string(text());
      case kArray:
        return skip_array(depth), std::nullopt;
      case 10:
        return concat(number<std::uint64_t>());
      case 11:
        return concat(number<std::int64_t>());
      case 12:
        return shortest(number<double>());
      default:
        refuse_file(file_.path(), "its metadata has a value of unknown type ", type);
    }
  }

 private:
  static constexpr std::uint32_t kString = 8;
  static constexpr std::uint32_t kArray = 9;

  template <class T>
  static std::string shortest(T x) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), x).ptr};
  }

  void skip_array(int depth) {
    constexpr std::array<std::uint64_t, 13> kSizes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    if (depth == kDeepestArray)
      refuse_file(file_.path(), "its arrays are nested more than ", kDeepestArray, " deep");
    const auto type = number<std::uint32_t>();
    auto count = number<std::uint64_t>();
    if (type < kSizes.size() && kSizes[type] != 0) {
      take(count, kSizes[type]);
      return;
    }
    for (expect(count, 8); count > 0; --count) value(type, depth + 1);
  }

  const MappedFile& file_;
  std::uint64_t position_ = 0;
};

struct Entry {
  std::string_view name;
  Dims shape;
  std::uint32_t type_id = 0;
  std::optional<Type> type;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

Entry read_entry(const MappedFile& file, Reader& reader) {
  constexpr double kLargest = 0x1p56;
  Entry entry;
  entry.name = reader.text();
  const auto fail = [&](const auto&... why) {
    refuse_file(file.path(), "tensor '", entry.name, "' ", why...);
  };
  const auto rank = reader.number<std::uint32_t>();
  if (rank > kMaxRank) fail("has ", rank, " dimensions");
  // The file lists the contiguous axis first.
  const std::string_view extents = reader.take(rank, 8);
  double bound = 1;
  std::uint64_t count = 1;
  for (std::size_t axis = rank; axis-- > 0;) {
    const auto extent = read_as<std::uint64_t>(&extents[8 * axis]);
    if ((bound *= std::max(static_cast<double>(extent), 1.0)) > kLargest)
      fail("is larger than any file");
    entry.shape.push_back(static_cast<std::int64_t>(extent));
    count *= extent;
  }
  entry.type_id = reader.number<std::uint32_t>();
  entry.type = type_of(entry.type_id);
  entry.offset = reader.number<std::uint64_t>();
  if (static_cast<double>(entry.offset) > kLargest) fail("starts beyond the end of any file");
  if (!entry.type) return entry;
  if ((rank == 0 ? 1 : entry.shape.back()) % entry.type->block != 0) {
    fail("has shape ", entry.shape, ", but rows of ", entry.type->name, " are whole blocks of ",
         entry.type->block);
  }
  if (rank > 1 && entry.type->dtype)
    entry.type = {entry.type_id, as_weights(*entry.type->dtype, entry.shape.back())};
  entry.bytes = count / entry.type->block * entry.type->bytes;
  return entry;
}

void check_version(const MappedFile& file, std::uint32_t version) {
  if (version != 0 && (version & 0xFFFF) == 0) {
    refuse_file(
        file.path(),
        "its byte order is big-endian; convert it with the gguf package's gguf-convert-endian");
  }
  if (version != 2 && version != 3)
    refuse_file(file.path(), "GGUF version ", version, "; cliffless reads versions 2 and 3");
}

}  // namespace

std::optional<DType> gguf_dtype(std::uint32_t id) {
  const std::optional<Type> type = type_of(id);
  return type ? type->dtype : std::nullopt;
}

GgufSplit read_gguf(Model::Contents& contents) {
  const MappedFile& file = contents.files.back();
  Reader reader(file);
  if (reader.take(4) != "GGUF")
    refuse_file(file.path(), "not a GGUF file: it does not start with those four letters");
  check_version(file, reader.number<std::uint32_t>());
  const auto tensors = reader.number<std::uint64_t>();
  const auto keys = reader.number<std::uint64_t>();
  reader.expect(tensors, 24);
  reader.expect(keys, 13);
  if (std::max(tensors, keys) > kMostEntries)
    refuse_file(file.path(), "it has more than ", kMostEntries, " tensors or keys");

  std::uint64_t alignment = 32;
  GgufSplit split;
  for (std::uint64_t i = 0; i < keys; ++i) {
    const std::string_view key = reader.text();
    const std::optional<std::string> value = reader.value(reader.number<std::uint32_t>());
    if (value) contents.add_note(key, *value);
    if (key == "split.no") split.number = parse_number(value.value_or(""));
    if (key == "split.count") split.count = parse_number(value.value_or(""));
    if (key == "split.tensors.count") split.tensors = parse_number(value.value_or(""));
    if (key == "general.alignment")
      alignment = parse_number<std::uint32_t>(value.value_or("")).value_or(0);
  }
  if (!std::has_single_bit(alignment))
    refuse_file(file.path(), "its general.alignment is not a power of two");

  const std::size_t first = contents.tensors.size();
  if (first == 0) contents.names.reserve(tensors);
  std::uint64_t end = 0;
  for (std::uint64_t i = 0; i < tensors; ++i) {
    const Entry entry = read_entry(file, reader);
    Model::Contents::Tensor tensor = contents.describe(
        entry.type ? entry.type->dtype : std::nullopt,
        entry.type ? std::string(entry.type->name) : "number " + std::to_string(entry.type_id),
        entry.shape, entry.shape.size());
    tensor.offset = entry.offset;
    tensor.bytes = entry.type ? entry.bytes : kUnknownSize;
    contents.add(std::string(entry.name), tensor);
    end = std::max(end, entry.offset + entry.bytes);
  }
  if (tensors == 0) return split;
  const std::uint64_t start = (reader.position() + alignment - 1) / alignment * alignment;
  file.require(start + end, "its tensors");
  std::uint64_t next = file.bytes().size();
  for (std::size_t i = contents.tensors.size(); i-- > first;) {
    Model::Contents::Tensor& tensor = contents.tensors[i];
    tensor.offset += start;
    if (tensor.bytes == kUnknownSize) tensor.bytes = next - std::min(tensor.offset, next);
    next = tensor.offset;
  }
  return split;
}

}  // namespace cliffless
