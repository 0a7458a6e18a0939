// What a model does with each tensor for a token. A file does not say, so this goes by shapes, by
// the names in common use, and by GGUF's metadata or the config.json beside the file.
#pragma once

#include <set>

#include "core/arithmetic.hpp"
#include "io/contents.hpp"

namespace cliffless {

struct TensorRole {
  /// Empty if `linear` can run it.
  std::string reason_to_skip;
  /// How many of its bytes a token is multiplied by, whether `linear` can do that or not.
  double bytes = 0;
  /// Of a stack of experts, how many a token goes through. Otherwise 0.
  Index experts = 0;
  bool is_tied_output = false;
};

class TensorRoles {
 public:
  explicit TensorRoles(const Model::Contents& contents);

  /// By the tensor's place in `contents.names`.
  TensorRole of(std::size_t index) const;

 private:
  bool is_part_of_quantized_layer(std::string_view name) const;

  const Model::Contents& contents_;
  /// How many of a layer's experts a token goes through: 0 if nothing says.
  Index experts_used_;
  /// The table of tokens, if it is the output layer too.
  std::optional<std::size_t> tied_output_;
  /// Layers with a matrix of a type that `linear` does not take, such as GPTQ's integers.
  std::set<std::string_view> quantized_layers_;
};

}  // namespace cliffless
