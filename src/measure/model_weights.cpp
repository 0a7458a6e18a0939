#include "measure/model_weights.hpp"

#include <algorithm>
#include <array>
#include <cliffless/quantized.hpp>

#include "api/product.hpp"
#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"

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

/// The layer's own name: "q_proj" of "model.layers.0.self_attn.q_proj.weight".
std::string_view layer_of(std::string_view name) {
  if (name.ends_with(".weight")) name.remove_suffix(7);
  return name.substr(name.rfind('.') + 1);
}

/// A file does not say how a tensor is used, so this goes by the names in common use.
bool is_look_up_table(std::string_view name) {
  const std::string_view layer = layer_of(name);
  return (layer.find("emb") != std::string_view::npos && layer != "embed_out") || layer == "wte" ||
         layer == "wpe" || layer == "shared" || layer == "relative_attention_bias";
}

/// GPT-2's layers store (K, N). They have biases, which tell them from layers that store (N, K).
bool is_stored_transposed(const Model& model, const std::string& name, const View& w) {
  if (is_quantized(w.dtype) || !name.ends_with(".weight") || w.shape[0] == w.shape[1]) return false;
  const std::string bias = name.substr(0, name.size() - 6) + "bias";
  return model.contains(bias) && model.at(bias).shape == Dims{w.shape[1]};
}

/// How many of a layer's experts a token goes through: 0 if the file does not say.
Index experts_used(const Model& model) {
  for (const auto& [key, value] : model.metadata()) {
    if (key.ends_with(".expert_used_count")) return parse_number(value).value_or(0);
  }
  return 0;
}

View expert_of(const View& w, Index index) {
  return {static_cast<const std::byte*>(w.data) + bytes_of(w.dtype, index * w.strides[0]),
          w.dtype,
          {w.shape[1], w.shape[2]},
          {w.strides[1], w.strides[2]}};
}

std::string reason_to_skip(const std::string& name, const View& w) {
  if (w.rank() < 2) return "a vector, such as a bias or a norm's scale";
  if (w.rank() > 2) return "more than two dimensions";
  if (w.shape[0] == 0 || w.shape[1] == 0) return "empty";
  if (!is_real(w.dtype) && !is_quantized(w.dtype)) return concat("of type ", w.dtype);
  if (is_look_up_table(name)) return "a look-up table (an output layer tied to it is not counted)";
  return "";
}

}  // namespace

ModelWeights weights_of(const Model& model) {
  ModelWeights weights;
  weights.file = model;
  const Index used = experts_used(model);
  for (const std::string& name : model.names()) {
    try {
      const View w = model.at(name);
      const bool experts =
          used > 0 && w.rank() == 3 && w.shape[0] >= used && layer_of(name).ends_with("_exps");
      if (const std::string reason = reason_to_skip(name, experts ? expert_of(w, 0) : w);
          !reason.empty()) {
        weights.skipped.push_back({name, reason});
      } else if (experts) {
        for (Index index = 0; index < used; ++index)
          weights.matrices.push_back({concat(name, '[', index, ']'), expert_of(w, index)});
      } else {
        weights.matrices.push_back(
            {name, is_stored_transposed(model, name, w) ? w.transposed() : w});
      }
    } catch (const FormatError& error) {
      weights.skipped.push_back({name, error.what()});
    }
  }
  return weights;
}

std::vector<std::string> words_for(const ModelWeights& weights, const std::vector<int>& batches,
                                   Accuracy accuracy, bool packed) {
  std::vector<std::string> words;
  for (const int batch : batches) {
    if (batch < 1) refuse("a batch of ", batch, " rows; use 1 or more");
    for (const ModelWeights::Matrix& matrix : weights.matrices) {
      const View& w = matrix.w;
      std::string word =
          to_string(describe_product(Op::linear, View(nullptr, DType::f32, {batch, w.shape[1]}),
                                     w.transposed(), View(nullptr, DType::f32, {batch, w.shape[0]}),
                                     accuracy, packed && w.dtype != DType::f64));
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
