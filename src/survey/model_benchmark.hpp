#pragma once

#include "measure/model_weights.hpp"
#include "survey/benchmark.hpp"

namespace cliffless {

/// The matrices of a model that pose one problem.
struct MatrixGroup {
  /// Of one of them.
  Measurement measurement;
  std::vector<std::string> names;
  int count = 0;
};

struct ModelRun {
  Index batch = 1;
  int threads = 1;
  Accuracy accuracy = Accuracy::strict;
  bool packed = true;
};

/// Runs `linear` on every matrix in turn, as a forward pass does, and checks every answer.
/// `progress` is told how many matrices are done.
std::vector<MatrixGroup> bench_model(const ModelWeights& weights, const ModelRun& run,
                                     const BenchSettings& settings, Limits& limits,
                                     FunctionRef<void(std::size_t)> progress);

}  // namespace cliffless
