#include "io/layers.hpp"

#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"
#include "core/scalar.hpp"
#include "io/contents.hpp"
#include "io/json_walk.hpp"
#include "io/layer_blocks.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;
using Made = StoredLayers::Made;
using Settings = StoredLayers::Settings;

/// How the names of a layer's codes end.
constexpr std::array<std::string_view, 4> kCodes = {".qweight", ".weight_packed", ".weight",
                                                    "_blocks"};

/// The single values of the folder's quantization config, by their dotted keys. A list's are joined
/// by commas.
Settings settings_in(const fs::path& folder) {
  Settings settings;
  // Before Transformers knew them, AutoGPTQ and AutoAWQ wrote files of their own.
  for (const auto& [name, method] : {std::pair{"config.json", ""},
                                     {"quantize_config.json", "gptq"},
                                     {"quant_config.json", "awq"}}) {
    if (!settings.empty() || !fs::is_regular_file(folder / name)) continue;
    const MappedFile file(folder / name);
    walk_python_json(file, [&](const JsonEvent& event) {
      auto key = event.keys.begin();
      if (event.text.empty() || event.text == "null") return;
      if (*method == 0) {
        key = std::ranges::find(event.keys, "quantization_config");
        if (key++ == event.keys.end()) return;
      }
      std::string path;
      for (; key < event.keys.end(); ++key)
        path += (path.empty() || key->empty() ? "" : ".") + *key;
      std::string& value = settings[path];
      value.append(value.empty() ? "" : ",").append(event.text);
    });
    if (*method != 0) settings.emplace("quant_method", method);
  }
  return settings;
}

class Reader {
 public:
  /// With `reorders`, shuffled columns are sorted by their groups if that makes whole blocks.
  Reader(const Model& model, const fs::path& folder, std::optional<Settings>& settings,
         const std::string& name, bool reorders)
      : model_(model), folder_(folder), settings_(settings), name_(name), reorders_(reorders) {}

  Made read() const {
    if (has(".qweight")) return gptq_or_awq();
    if (has(".weight_packed")) return pack_quantized();
    return has("_blocks") ? mxfp4() : fp8();
  }

 private:
  template <class... Parts>
  [[noreturn]] void fail(const Parts&... why) const {
    refuse_file(folder_, "layer '", name_, "' ", why...);
  }

  bool has(std::string_view part) const {
    return Model::Contents::of(model_).find(concat(name_, part)) != nullptr;
  }

  View tensor(std::string_view part) const {
    if (!has(part)) fail("lacks its tensor '", name_, part, "'");
    return model_.at(concat(name_, part));
  }
  View tensor(std::string_view part, DType dtype, const Dims& shape) const {
    const View view = tensor(part);
    if (view.dtype != dtype || view.shape != shape)
      fail("has ", part.substr(1), " of ", view.dtype, ' ', view.shape, ", not ", dtype, ' ',
           shape);
    return view;
  }
  View matrix(std::string_view part) const {
    const View view = tensor(part);
    if (view.rank() != 2 || view.shape[0] == 0 || view.shape[1] == 0)
      fail("has ", part.substr(1), " of shape ", view.shape, ", which is not a matrix");
    return view;
  }

  const Settings& settings() const {
    if (!settings_) settings_ = settings_in(folder_);
    return *settings_;
  }

  /// Of the keys that end so, the first.
  std::string setting(std::string_view end) const {
    const Settings& settings = this->settings();
    const auto found = std::ranges::find_if(settings, [&](const auto& each) {
      return each.first == end || each.first.ends_with(concat('.', end));
    });
    std::string value = found == settings.end() ? "" : found->second;
    for (char& each : value)
      each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
    return value;
  }

  void check_blocks(Index k, Index group) const {
    if (k % 32 != 0 || group % 32 != 0)
      fail("has rows of ", k, " in groups of ", group, "; cliffless reads multiples of 32");
  }

  Made gptq_or_awq() const {
    const std::string method = setting("quant_method");
    if (method.empty()) fail("needs the quantization_config of a config.json to be read");
    if (method != "gptq" && method != "awq")
      fail("has the quant_method '", method, "'; cliffless reads gptq and awq");
    const bool is_awq = method == "awq";
    std::string variant = setting(is_awq ? "version" : "checkpoint_format");
    if (variant.empty()) variant = setting("format");
    if (setting("is_marlin_format") == "true") variant = "marlin";
    if (!variant.empty() && variant != (is_awq ? "gemm" : "gptq") &&
        (is_awq || variant != "gptq_v2"))
      fail("is ", method, " in the layout '", variant, "'; cliffless reads ",
           is_awq ? "gemm" : "gptq and gptq_v2");

    const View scales = matrix(".scales");
    const Index groups = scales.shape[0];
    const Index n = scales.shape[1];
    // Some layers may have other bits than the config's, so the zeros' size decides.
    if (const Index words = matrix(".qzeros").shape[1]; 8 * words != n)
      fail("has codes of ", 32 * words / n, " bits; cliffless reads 4");
    const Index k = matrix(".qweight").shape[0] * (is_awq ? 1 : 8);
    const void* codes =
        tensor(".qweight", DType::i32, is_awq ? Dims{k, n / 8} : Dims{k / 8, n}).data;
    const void* zeros = tensor(".qzeros", DType::i32, {groups, n / 8}).data;
    const Index stated =
        parse_number(setting(settings().contains("q_group_size") ? "q_group_size" : "group_size"))
            .value_or(0);
    const Index group = stated > 0 && ceil_div(k, stated) == groups ? stated : k / groups;
    constexpr std::uint32_t kAwqOrder = 0x73625140;
    return integers(
        {.n = n,
         .k = k,
         .codes = is_awq ? Nibbles{codes, 1, n / 8, true, kAwqOrder} : Nibbles{codes, 1, n},
         .zeros = is_awq ? Nibbles{zeros, 1, n / 8, true, kAwqOrder}
                         : Nibbles{.words = zeros,
                                   .row_stride = 1,
                                   .column_stride = n / 8,
                                   .has_rows = true,
                                   .added = variant == "gptq_v2" ? 0 : 1},
         .scales = {scales.transposed(), 1, group}},
        ".g_idx");
  }

  Made pack_quantized() const {
    const View packed = matrix(".weight_packed");
    if (packed.dtype != DType::i32 || has(".weight_meta") || has(".meta"))
      fail("has the compressed-tensors format '", setting("format"),
           "'; cliffless reads pack-quantized and float-quantized");
    const Index n = packed.shape[0];
    const View shape = tensor(".weight_shape");
    const DType type = shape.dtype == DType::i32 ? DType::i32 : DType::i64;
    const auto* sizes = static_cast<const std::byte*>(tensor(".weight_shape", type, {2}).data);
    const Index k =
        type == DType::i32 ? read_as<std::int32_t>(sizes + 4) : read_as<std::int64_t>(sizes + 8);
    if (k != 8 * packed.shape[1])
      fail("has codes of ", 32 * packed.shape[1] / greater(k, 1), " bits in rows of ", k,
           "; cliffless reads 4, in whole words");
    const Index groups = matrix(".weight_scale").shape[1];
    const View scales = tensor(".weight_scale", tensor(".weight_scale").dtype, {n, groups});
    Nibbles zeros;
    if (has(".weight_zero_point"))
      zeros = {tensor(".weight_zero_point", DType::i32, {ceil_div(n, 8), groups}).data, groups, 1,
               true};
    return integers({n, k, {packed.data, k / 8, 1}, zeros, {scales, 1, k / groups}},
                    ".weight_g_idx");
  }

  /// `order` is the tensor that may give each column's group.
  Made integers(const IntegerLayer& layer, std::string_view order) const {
    const Scales& scales = layer.scales;
    const Index count = scales.view.shape[1];
    if (scales.view.dtype != DType::f16 && scales.view.dtype != DType::bf16)
      fail("has scales of type ", scales.view.dtype, "; cliffless reads f16 and bf16");
    if (scales.columns == 0 || ceil_div(layer.k, scales.columns) != count)
      fail("has ", count, " groups, which do not fit its rows of ", layer.k);
    if (has(order)) {
      const auto* stored =
          static_cast<const std::int32_t*>(tensor(order, DType::i32, {layer.k}).data);
      std::vector<Index> groups;
      bool is_shuffled = false;
      for (Index k = 0; k < layer.k; ++k) {
        const Index group = groups.emplace_back(read_as<std::int32_t>(stored + k));
        if (group < 0 || group >= count) fail("has column ", k, " in group ", group, " of ", count);
        is_shuffled |= group != k / scales.columns;
      }
      if (is_shuffled) return shuffled(layer, groups);
    }
    check_blocks(layer.k, scales.columns);
    return integer_blocks(layer);
  }

  Made shuffled(const IntegerLayer& layer, const std::vector<Index>& groups) const {
    const Index size = layer.scales.columns;
    std::vector<Index> order(layer.k);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Index k) { return groups[k]; });
    bool makes_blocks = reorders_ && layer.k % 32 == 0 && size % 32 == 0;
    for (Index j = 0; j < layer.k; ++j) makes_blocks &= groups[order[j]] == j / size;
    return makes_blocks ? integer_blocks(layer, std::move(order)) : integer_values(layer, groups);
  }

  Made fp8() const {
    const View codes = matrix(".weight");
    const Index n = codes.shape[0];
    const Index k = codes.shape[1];
    if (codes.dtype != DType::f8_e4m3fn)
      fail("has weights of type ", codes.dtype, "; cliffless reads f8_e4m3fn");
    const View stored = tensor(has(".weight_scale_inv") ? ".weight_scale_inv" : ".weight_scale");
    if (!is_real(stored.dtype) || stored.dtype == DType::f64 || stored.rank() > 2)
      fail("has scales of ", stored.dtype, ' ', stored.shape,
           "; cliffless reads a matrix of f32, f16 or bf16");
    const Dims shape{stored.rank() > 0 ? stored.shape[0] : 1,
                     stored.rank() > 1 ? stored.shape[1] : 1};
    Scales scales{View(stored.data, stored.dtype, shape), shape[0] == n ? 1 : n,
                  k / greater(shape[1], 1)};
    if (shape != Dims{n, 1} && shape != Dims{1, 1}) {
      std::string block = setting("weight_block_size");
      if (block.empty()) block = setting("weights.block_structure");
      const std::vector<std::string_view> sides = split(block, ',');
      if (sides.size() == 2) {
        scales.rows = parse_number(sides[0]).value_or(0);
        scales.columns = parse_number(sides[1]).value_or(0);
      } else if (shape[0] != n) {
        scales.rows = scales.columns = 128;
      }
    }
    if (scales.rows < 1 || scales.columns < 1 ||
        shape != Dims{ceil_div(n, scales.rows), ceil_div(k, scales.columns)})
      fail("has scales of shape ", stored.shape, ", which do not fit its weights ", codes.shape);
    check_blocks(k, scales.columns);
    return fp8_blocks(codes, scales);
  }

  Made mxfp4() const {
    Dims shape = tensor("_scales").shape;
    if (shape.size() < 2 || shape.size() > 3)
      fail("has scales of shape ", shape, ", not (N, K / 32) or a stack of those");
    const View exponents = tensor("_scales", DType::u8, shape);
    shape.push_back(16);
    return mxfp4_blocks(tensor("_blocks", DType::u8, shape), exponents);
  }

  const Model& model_;
  const fs::path& folder_;
  std::optional<Settings>& settings_;
  const std::string& name_;
  bool reorders_;
};

}  // namespace

std::optional<std::string> StoredLayers::layer_of(const Model::Contents& contents,
                                                  std::string_view tensor) {
  const auto* end =
      std::ranges::find_if(kCodes, [&](std::string_view each) { return tensor.ends_with(each); });
  const Model::Contents::Tensor* codes = end == kCodes.end() ? nullptr : contents.find(tensor);
  if (codes == nullptr) return std::nullopt;
  std::string layer(tensor.substr(0, tensor.size() - end->size()));
  const auto has = [&](const char* part) { return contents.find(layer + part) != nullptr; };
  const bool is_layer = *end == ".weight" ? contents.type_of(*codes).starts_with("f8_") &&
                                                (has(".weight_scale") || has(".weight_scale_inv"))
                                          : *end != "_blocks" || has("_scales");
  return is_layer && !has("") ? std::optional(layer) : std::nullopt;
}

const std::vector<std::string>& StoredLayers::names(const Model::Contents& contents) {
  const std::lock_guard lock(mutex_);
  if (names_) return *names_;
  std::vector<std::string> found;
  for (const std::string& tensor : contents.names) {
    if (std::optional<std::string> layer = layer_of(contents, tensor))
      found.push_back(*std::move(layer));
  }
  return names_.emplace(std::move(found));
}

bool StoredLayers::contains(const Model::Contents& contents, std::string_view name) {
  return std::ranges::any_of(kCodes, [&](std::string_view end) {
    return layer_of(contents, concat(name, end)).has_value();
  });
}

const Made& StoredLayers::at(const Model& model, const std::string& name, bool reorders) {
  const std::lock_guard lock(mutex_);
  auto found = made_.lower_bound({name, false});
  // Both ways give the same for a layer that is not shuffled.
  if (found != made_.end() && found->first.first == name &&
      is_quantized(found->second.view.dtype) && found->second.order.empty())
    return found->second;
  found = made_.find({name, reorders});
  if (found == made_.end())
    found = made_
                .emplace(std::pair{name, reorders},
                         Reader(model, folder, settings_, name, reorders).read())
                .first;
  return found->second;
}

}  // namespace cliffless
