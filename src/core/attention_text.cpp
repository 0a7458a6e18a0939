// The words for attention.
#include <cmath>

#include "core/attention_problem.hpp"
#include "core/dtype.hpp"
#include "core/word_reader.hpp"

namespace cliffless {
namespace {

/// What options call the operands, in the order of `views`; the mask is the last.
constexpr std::string_view kLetters = "qkvym";

/// With no gaps. If `interleaved`, all the heads of a position lie together.
Dims usual_strides(Dims shape, bool interleaved) {
  const int head = shape.size() - 3;
  if (interleaved) std::swap(shape[head], shape[head + 1]);
  Dims strides = contiguous_strides(shape);
  if (interleaved) std::swap(strides[head], strides[head + 1]);
  return strides;
}

/// One matrix for all the heads.
Dims mask_strides(const Dims& shape) {
  Dims strides;
  while (strides.size() < shape.size() - 2) strides.push_back(0);
  strides.push_back(shape.back());
  strides.push_back(1);
  return strides;
}

bool has_strides(const View& view, const Dims& strides) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != strides[axis]) return false;
  }
  return true;
}

class Parser : WordReader {
 public:
  using WordReader::WordReader;

  AttentionProblem parse() {
    const std::vector<std::string_view> all = parts();
    if (all.size() < 3) fail("write attention:TYPE:HxLxSxD, such as attention:f32:8x512x512x64");
    types_.fill(type(all[1], is_attention_type, "f32, f16, bf16"));
    const Dims sizes = numbers(all[2], 1);
    if (sizes.size() != 4) fail("the size '", all[2], "' is not HxLxSxD");
    groups_ = sizes[0];
    value_depth_ = sizes[3];
    for (std::size_t i = 3; i < all.size(); ++i) option(all[i]);
    if (sizes[0] % groups_ != 0) fail("the heads must be a multiple of the groups");
    if (greater(sizes[3], value_depth_) > kMaxHeadSize)
      fail("a head has at most ", kMaxHeadSize, " numbers");
    if (settings_.slopes && (!masked_ || types_[4] == DType::boolean))
      fail("slopes need a mask that is added");
    if (masked_) settings_.mask = view(4, sizes[0], sizes[1], sizes[2]);
    return describe_attention(view(0, sizes[0], sizes[1], sizes[3]),
                              view(1, groups_, sizes[2], sizes[3]),
                              view(2, groups_, sizes[2], value_depth_),
                              view(3, sizes[0], sizes[1], value_depth_), settings_, accuracy_);
  }

 private:
  DType type(std::string_view name, bool (*allowed)(DType), const char* choices) const {
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype || !allowed(*dtype)) fail("the type '", name, "' is not one of ", choices);
    return *dtype;
  }

  Index number(std::string_view text) const {
    const Dims all = numbers(text, 1);
    if (all.size() != 1) fail("'", text, "' is not one number");
    return all[0];
  }

  void option(std::string_view text) {
    if (text == "strict" || text == "relaxed") {
      accuracy_ = text == "strict" ? Accuracy::strict : Accuracy::relaxed;
    } else if (text == "causal") {
      settings_.causal = true;
    } else if (text == "softcap") {
      settings_.softcap = 1;
    } else if (text == "sinks" || text == "slopes") {
      (text == "sinks" ? settings_.sinks : settings_.slopes).emplace();
    } else if (text == "interleaved") {
      interleaved_ = true;
    } else if (const auto pair = split(text, '='); pair.size() != 2 || !setting(pair[0], pair[1])) {
      fail_option(text);
    }
  }

  bool setting(std::string_view name, std::string_view value) {
    if (name == "groups" || name == "dv") {
      (name == "dv" ? value_depth_ : groups_) = number(value);
    } else if (name == "window") {
      settings_.window = number(value);
    } else if (name == "batch") {
      batch_ = numbers(value, 1);
      if (batch_.size() > kMaxRank - 3) fail("a batch has at most 5 axes");
    } else if (name == "mask") {
      masked_ = true;
      types_[4] = type(
          value, [](DType t) { return is_real(t) || t == DType::boolean; },
          "bool, f32, f64, f16, bf16");
    } else if (name == "y") {
      types_[3] = type(value, is_attention_type, "f32, f16, bf16");
    } else if (name == "k" || name == "v" || name == "kv") {
      for (const char letter : name)
        types_[kLetters.find(letter)] = type(value, is_cache_type, "f32, f16, bf16, q8_0, q4_0");
    } else if (name.size() == 2 && name[0] == 's' && kLetters.find(name[1]) != kLetters.npos) {
      strides_[kLetters.find(name[1])] = numbers(value);
    } else {
      return false;
    }
    return true;
  }

  View view(std::size_t operand, Index heads, Index rows, Index cols) const {
    const char letter = kLetters[operand];
    Dims shape = batch_;
    for (const Index extent : {heads, rows, cols}) shape.push_back(extent);
    if (std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies{}) > kLargest)
      fail(letter, " has more than 2^40 elements");
    const Dims strides = !strides_[operand].empty() ? strides_[operand]
                         : letter == 'm'            ? mask_strides(shape)
                                                    : usual_strides(shape, interleaved_);
    if (strides.size() != shape.size()) fail('s', letter, " needs ", shape.size(), " strides");
    const Index block = block_size(types_[operand]);
    bool whole = cols % block == 0 && (block == 1 || strides.back() == 1);
    double reach = 0;
    for (int axis = 0; axis < shape.size(); ++axis) {
      reach += std::abs(static_cast<double>(strides[axis])) * static_cast<double>(shape[axis] - 1);
      whole = whole && (axis == shape.size() - 1 || strides[axis] % block == 0);
    }
    if (reach > kLargest) fail(letter, " spans more than 2^40 elements");
    if (!whole) fail("rows of ", types_[operand], " are contiguous, in whole blocks of ", block);
    return {nullptr, types_[operand], shape, strides};
  }

  std::array<DType, kLetters.size()> types_{};
  std::array<Dims, kLetters.size()> strides_;
  Dims batch_;
  Index groups_ = 1;
  Index value_depth_ = 1;
  bool masked_ = false;
  bool interleaved_ = false;
  AttentionSettings settings_;
  Accuracy accuracy_ = Accuracy::strict;
};

}  // namespace

AttentionProblem AttentionProblem::parse(std::string_view word) { return Parser(word).parse(); }

std::string AttentionProblem::word() const {
  std::string text = concat(name(), ':', q.dtype, ':', joined({heads, queries, keys, depth}));
  const auto add = [&](bool wanted, const auto&... parts) {
    if (wanted) text += concat(':', parts...);
  };
  add(groups != heads, "groups=", groups);
  add(!batch.empty(), "batch=", joined(batch));
  add(value_depth != depth, "dv=", value_depth);
  add(k.dtype != q.dtype, k.dtype == v.dtype ? "kv=" : "k=", k.dtype);
  add(v.dtype != q.dtype && v.dtype != k.dtype, "v=", v.dtype);
  add(y.dtype != q.dtype, "y=", y.dtype);
  add(causal && window == 0, "causal");
  add(window > 0, "window=", window);
  if (mask) add(true, "mask=", mask->dtype);
  add(capped, "softcap");
  add(has_sinks, "sinks");
  add(has_slopes, "slopes");

  const OperandViews all = views();
  const std::array operands = {all.inputs[0], all.inputs[1], all.inputs[2], all.output};
  const auto usual_ones = [&](bool interleaved) {
    return std::ranges::count_if(operands, [&](const View& x) {
      return has_strides(x, usual_strides(x.shape, interleaved));
    });
  };
  const bool interleaved = usual_ones(true) > usual_ones(false);
  add(interleaved, "interleaved");
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const View& x = operands[i];
    add(!has_strides(x, usual_strides(x.shape, interleaved)), 's', kLetters[i], '=',
        joined(x.strides));
  }
  if (const View& x = all.inputs[3]; mask)
    add(!has_strides(x, mask_strides(x.shape)), "sm=", joined(x.strides));
  add(accuracy == Accuracy::relaxed, "relaxed");
  return text;
}

}  // namespace cliffless
