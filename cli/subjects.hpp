// The problems and models that `bench` and `tune` are given.
#pragma once

#include "commands.hpp"
#include "measure/model_weights.hpp"

namespace cliffless::cli {

struct Subjects {
  std::vector<Problem> problems;
  std::vector<std::string> models;
};

/// Refuses a problem that cannot run, so that a mistake does not end a long run.
Subjects read_subjects(const std::vector<std::string>& words, const Flags& flags);

/// Calls `visit` with a model's weights, in each type that the flags ask for.
void for_each_variant(const std::string& model, const Flags& flags,
                      FunctionRef<void(const ModelWeights&)> visit);

}  // namespace cliffless::cli
