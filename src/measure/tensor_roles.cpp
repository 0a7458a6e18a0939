#include "measure/tensor_roles.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "io/folders.hpp"

namespace cliffless {
namespace {

using Contents = Model::Contents;
using Words = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view text, Words words) { return std::ranges::count(words, text) > 0; }

bool contains_one_of(std::string_view text, Words words) {
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return text.find(word) != text.npos; });
}

/// "model.layers.0.q_proj" of "model.layers.0.q_proj.qweight", and "" of a name with no dot.
std::string_view owner_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == name.npos ? 0 : dot);
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

/// The layer's own name: "q_proj" of "model.layers.0.self_attn.q_proj.weight".
std::string_view layer_of(std::string_view name) {
  return last_part(name.ends_with(".weight") ? owner_of(name) : name);
}

bool is_look_up_table(std::string_view layer) {
  return is_one_of(layer, {"wte", "wpe", "shared", "relative_attention_bias", "position_ids",
                           "token_types", "attn_rel_b"}) ||
         (contains_one_of(layer, {"emb"}) &&
          !contains_one_of(layer, {"embed_out", "unembed", "proj", "linear", "mapping"}));
}

bool is_table_of_tokens(std::string_view layer) {
  return is_one_of(layer, {"token_embd", "embed_tokens", "tok_embeddings", "word_embeddings", "wte",
                           "shared", "embed_in", "embeddings", "embedding", "embed", "emb"});
}

bool is_output_layer(std::string_view name) {
  const std::string_view owner = owner_of(name);
  return name.ends_with("weight") &&
         (is_one_of(owner, {"output", "model.output", "head", "proj_out", "transformer.ff_out",
                            "model.transformer.ff_out", "lm_head.linear"}) ||
          is_one_of(last_part(owner), {"lm_head", "embed_out", "output_layer", "unembed",
                                       "unembedding", "vocab_projector"}) ||
          owner.ends_with("predictions.decoder") || owner.ends_with("lm_head.decoder"));
}

bool has_runnable_type(const Contents::Tensor& tensor) {
  return tensor.dtype && (is_real(*tensor.dtype) || is_quantized(*tensor.dtype));
}

/// The GGUF note whose key has this end, after the architecture's name.
std::optional<std::string> note_of(const Contents& contents, std::string_view end) {
  for (const auto& [key, value] : contents.metadata()) {
    if (key.ends_with(end)) return value;
  }
  return std::nullopt;
}

std::optional<std::string> setting_of(const Contents& contents, std::string_view key) {
  const MappedFile& file = contents.files.front();
  if (file.bytes().starts_with("GGUF")) return std::nullopt;
  return config_value(file.path().parent_path(), key);
}

Index experts_used(const Contents& contents) {
  std::optional<std::string> count = note_of(contents, ".expert_used_count");
  if (!count) count = setting_of(contents, "num_experts_per_tok");
  return parse_number(count.value_or("")).value_or(0);
}

/// Encoders and classifiers have a table of tokens too, but give no score to each token.
bool predicts_tokens(const Contents& contents) {
  const std::optional<std::string> architecture = setting_of(contents, "architectures");
  return note_of(contents, ".attention.causal") != "false" && !note_of(contents, ".pooling_type") &&
         (!architecture ||
          contains_one_of(*architecture, {"CausalLM", "MaskedLM", "LMHead", "Generation"}));
}

/// A file leaves out an output layer that is tied, since it would be the same tensor twice.
std::optional<std::size_t> tied_output(const Contents& contents) {
  if (std::ranges::any_of(contents.names, is_output_layer)) return std::nullopt;
  std::optional<std::size_t> largest;
  for (std::size_t i = 0; i < contents.names.size(); ++i) {
    if (is_table_of_tokens(layer_of(contents.names[i])) && contents.tensors[i].rank == 2 &&
        (!largest || contents.tensors[i].bytes > contents.tensors[*largest].bytes))
      largest = i;
  }
  const bool tied = largest && predicts_tokens(contents) &&
                    setting_of(contents, "tie_word_embeddings") != "false";
  return tied ? largest : std::nullopt;
}

/// The 5 of "layers.0.mlp.experts.5.up_proj.weight".
std::optional<Index> expert_number(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '.');
  const auto experts = std::ranges::find(parts, "experts");
  return parts.end() - experts > 1 ? parse_number(experts[1]) : std::nullopt;
}

}  // namespace

TensorRoles::TensorRoles(const Contents& contents)
    : contents_(contents),
      experts_used_(experts_used(contents)),
      tied_output_(tied_output(contents)) {
  for (std::size_t i = 0; i < contents.names.size(); ++i) {
    const std::string_view name = contents.names[i];
    if (!has_runnable_type(contents.tensors[i]) && last_part(name).ends_with("weight"))
      quantized_layers_.insert(owner_of(name));
  }
  quantized_layers_.erase("");
}

bool TensorRoles::is_part_of_quantized_layer(std::string_view name) const {
  const std::string_view part = last_part(name);
  return part != "weight" &&
         (quantized_layers_.contains(owner_of(name)) || part.ends_with("scale") ||
          part.ends_with("scales") || part.ends_with("scale_inv") || part.ends_with("zeros"));
}

TensorRole TensorRoles::of(std::size_t index) const {
  const std::string_view name = contents_.names[index];
  const Contents::Tensor& tensor = contents_.tensors[index];
  const Dims shape = contents_.shape_of(tensor);
  const std::string_view layer = layer_of(name);
  const bool runnable = has_runnable_type(tensor);
  const bool tied = index == tied_output_;
  const bool is_part = is_part_of_quantized_layer(name);
  // Some formats store a whole matrix as one row of codes.
  const bool is_flat_matrix = !runnable && last_part(name).ends_with("weight");
  if (tensor.rank < 2 && !is_flat_matrix) return {"a vector, such as a bias or a norm's scale"};
  if (tensor.bytes == 0) return {"empty"};
  if (!tied && is_look_up_table(is_part ? last_part(owner_of(name)) : layer))
    return {"a look-up table"};
  if (last_part(name).ends_with("bias")) return {"a bias or a mask"};
  if (experts_used_ > 0 && expert_number(name) >= experts_used_)
    return {"an expert beyond as many as a token uses"};

  TensorRole role{"", static_cast<double>(tensor.bytes), 0, tied};
  const bool is_stack = experts_used_ > 0 && tensor.rank >= 3 && shape[0] >= experts_used_ &&
                        (layer.ends_with("_exps") || contains_one_of(name, {"experts."}));
  if (is_stack) {
    role.experts = experts_used_;
    role.bytes *= static_cast<double>(experts_used_) / static_cast<double>(shape[0]);
  }
  if (!runnable) {
    role.reason_to_skip = concat("of type ", contents_.type_of(tensor));
  } else if (is_part) {
    role.reason_to_skip = "scales or the like of a quantized layer";
  } else if (tensor.rank != (is_stack ? 3 : 2)) {
    role.reason_to_skip = "more than two dimensions";
  }
  return role;
}

}  // namespace cliffless
