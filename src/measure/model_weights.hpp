// Which tensors of a model are multiplied, and by what shape.
#pragma once

#include <cliffless/model.hpp>
#include <cliffless/options.hpp>
#include <optional>
#include <string>
#include <vector>

#include "measure/tensor.hpp"

namespace cliffless {

struct ModelWeights {
  struct Matrix {
    std::string name;
    /// (N, K).
    View w;
    /// How many of the model's matrices it stands for.
    int repeats = 1;
  };
  struct Skipped {
    std::string name;
    std::string reason;
    /// Whether the model multiplies by it, so that a total without it is short.
    bool is_missed = false;
  };

  std::vector<Matrix> matrices;
  std::vector<Skipped> skipped;
  /// The look-up table that is the output layer too, if there is one.
  std::string tied_output;
  /// Of the bytes that a token is multiplied by, the share that is in `matrices`.
  double share = 1;
  /// What the views point into.
  std::optional<Model> file;
  std::vector<Tensor> made;
};

ModelWeights weights_of(const Model& model);

/// The distinct problems of `linear` on them, with these numbers of rows of f32.
std::vector<std::string> words_for(const ModelWeights& weights, const std::vector<int>& batches,
                                   Accuracy accuracy, bool packed);

/// Replaces each real matrix whose rows are whole blocks of the format.
void quantize_weights(ModelWeights& weights, DType format);

/// Whether it is "llama-7b", "llama-13b" or "llama-33b".
bool is_built_in_model(std::string_view name);

/// One random layer of a built-in model, standing for them all, and the output matrix.
ModelWeights built_in_weights(std::string_view name, DType dtype);

}  // namespace cliffless
