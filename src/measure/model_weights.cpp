#include "measure/model_weights.hpp"

#include <algorithm>
#include <array>
#include <cliffless/quantized.hpp>

#include "api/product.hpp"
#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "measure/tensor_roles.hpp"

namespace cliffless {
namespace {

struct Llama {
  std::string_view name;
  Index width;
  Index hidden;
  int layers;
};
constexpr std::array<Llama, 3> kLlamas = {{{"llama-7b", 4096, 11008, 32},
                                           {"llama-13b", 5120, 13824, 40},
                                           {"llama-33b", 6656, 17920, 60}}};
constexpr Index kLlamaVocabulary = 32000;

/// GPT-2's layers store (K, N). They have biases, which tell them from layers that store (N, K).
bool is_stored_transposed(const Model::Contents& contents, const std::string& name, const View& w) {
  if (is_quantized(w.dtype) || !name.ends_with(".weight") || w.shape[0] == w.shape[1]) return false;
  const Model::Contents::Tensor* bias = contents.find(name.substr(0, name.size() - 6) + "bias");
  return bias != nullptr && contents.shape_of(*bias) == Dims{w.shape[1]};
}

View expert_of(const View& w, Index index) {
  return {static_cast<const std::byte*>(w.data) + bytes_of(w.dtype, index * w.strides[0]),
          w.dtype,
          {w.shape[1], w.shape[2]},
          {w.strides[1], w.strides[2]}};
}

/// The layers that can be read, by the names of all the tensors that hold their weights. Those with
/// no codes have an empty name.
std::map<std::string, std::string> parts_of_layers(const Model& model) {
  std::map<std::string, std::string> parts;
  const Model::Contents& contents = Model::Contents::of(model);
  for (const std::string& name : contents.names) {
    const std::optional<std::string> layer = StoredLayers::layer_of(contents, name);
    if (!layer) continue;
    try {
      model.reordered(*layer);
    } catch (const FormatError&) {
      continue;
    }
    for (const char* end : StoredLayers::kScalesAndZeros) parts[*layer + end];
    parts[name] = *layer;
  }
  return parts;
}

}  // namespace

ModelWeights weights_of(const Model& model) {
  ModelWeights weights;
  weights.file = model;
  const Model::Contents& contents = Model::Contents::of(model);
  const TensorRoles roles(contents);
  const std::map<std::string, std::string> parts = parts_of_layers(model);
  double run = 0;
  double missed = 0;
  for (std::size_t i = 0; i < contents.names.size(); ++i) {
    std::string name = contents.names[i];
    TensorRole role = roles.of(i);
    if (const auto part = parts.find(name); part != parts.end() && role.bytes > 0) {
      run += part->second.empty() ? role.bytes : 0;
      if (part->second.empty()) continue;
      name = part->second;
      role.reason_to_skip.clear();
      if (role.experts == 0 && model.reordered(name).w.rank() != 2)
        role.reason_to_skip = "more than two dimensions";
    }
    if (role.is_tied_output) weights.tied_output = name;
    (role.reason_to_skip.empty() ? run : missed) += role.bytes;
    if (!role.reason_to_skip.empty()) {
      weights.skipped.push_back({name, role.reason_to_skip, role.bytes > 0});
      continue;
    }
    const View w = model.reordered(name).w;
    for (Index index = 0; index < role.experts; ++index)
      weights.matrices.push_back({concat(name, '[', index, ']'), expert_of(w, index)});
    if (role.experts == 0)
      weights.matrices.push_back(
          {name, is_stored_transposed(contents, name, w) ? w.transposed() : w});
  }
  if (missed > 0) weights.share = run / (run + missed);
  return weights;
}

std::vector<std::string> words_for(const ModelWeights& weights, const std::vector<int>& batches,
                                   Accuracy accuracy, bool packed) {
  std::vector<std::string> words;
  for (const int batch : batches) {
    if (batch < 1) refuse("a batch of ", batch, " rows; use 1 or more");
    for (const ModelWeights::Matrix& matrix : weights.matrices) {
      const View& w = matrix.w;
      std::string word = to_string(
          describe_product(ProductOp::linear, View(nullptr, DType::f32, {batch, w.shape[1]}),
                           w.transposed(), View(nullptr, DType::f32, {batch, w.shape[0]}), accuracy,
                           packed && w.dtype != DType::f64));
      if (std::ranges::count(words, word) == 0) words.push_back(std::move(word));
    }
  }
  return words;
}

void quantize_weights(ModelWeights& weights, DType format) {
  for (ModelWeights::Matrix& matrix : weights.matrices) {
    if (!is_real(matrix.w.dtype) || matrix.w.shape[1] % block_size(format) != 0) continue;
    const MutableView blocks = weights.made.emplace_back(format, matrix.w.shape, 0).view();
    quantize(matrix.w, blocks);
    matrix.w = blocks;
  }
}

bool is_built_in_model(std::string_view name) {
  return std::ranges::find(kLlamas, name, &Llama::name) != kLlamas.end();
}

ModelWeights built_in_weights(std::string_view name, DType dtype) {
  const Llama& llama = *std::ranges::find(kLlamas, name, &Llama::name);
  ModelWeights weights;
  const auto add = [&](const char* layer, Index n, Index k, int repeats) {
    const Tensor& tensor = weights.made.emplace_back(dtype, Dims{n, k}, weights.made.size() + 10);
    weights.matrices.push_back({layer, tensor.view(), repeats});
  };
  for (const char* layer : {"q_proj", "k_proj", "v_proj", "o_proj"})
    add(layer, llama.width, llama.width, llama.layers);
  for (const char* layer : {"gate_proj", "up_proj"})
    add(layer, llama.hidden, llama.width, llama.layers);
  add("down_proj", llama.width, llama.hidden, llama.layers);
  add("lm_head", kLlamaVocabulary, llama.width, 1);
  weights.skipped.push_back({"embed_tokens", "a look-up table"});
  return weights;
}

}  // namespace cliffless
