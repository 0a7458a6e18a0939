// Searches for the fastest plans on this machine, and keeps them in the user's cache folder, where
// later calls and later processes find them. docs/tuning.md has the details.
#pragma once

#include <cliffless/export.hpp>
#include <cliffless/model.hpp>
#include <cliffless/options.hpp>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace cliffless {

struct Candidate {
  std::string plan;
  /// A call, or 0 if it failed.
  double seconds = 0;
  std::string failure;
};

struct Tuning {
  std::string problem;
  int threads = 0;
  /// The cost model's plan, and the one that is kept: the same, unless another won by more than
  /// the noise. If every candidate failed, `best` is empty.
  Candidate usual;
  Candidate best;
  /// Of all that were tried, the fastest first.
  std::vector<Candidate> candidates;
  /// How many plans there are.
  std::size_t space = 0;
};

struct TuneProgress {
  std::string_view problem;
  /// Of the budget, from 0 to 1.
  double spent = 0;
  std::size_t candidates = 0;
  /// Of the best so far over the cost model's plan, not yet confirmed.
  double speedup = 1;
};

struct TuneOptions {
  /// Seconds for all the problems together.
  double budget = 60;
  /// Calls that allow this many threads get the result. 0 means default_threads().
  int threads = 0;
  /// Take the operands from memory. `linear` on at most 16 rows always does, as a model's would.
  bool cold = false;
  /// Try every plan, however long that takes.
  bool exhaustive = false;
  /// Called for each candidate, and ten times a second. Returning false ends the tuning, and keeps
  /// what it has found.
  std::function<bool(const TuneProgress&)> progress = {};
  Device device = {};
};

/// Tunes problems that are spelt as `cliffless bench` takes them: "matmul:f32:512x512x512".
CLIFFLESS_API std::vector<Tuning> tune(const std::vector<std::string>& problems,
                                       const TuneOptions& options = {});

/// The distinct products of a model's packed weights with these numbers of rows of f32.
CLIFFLESS_API std::vector<std::string> problems_of(const Model& model,
                                                   const std::vector<int>& batches = {1, 512},
                                                   Accuracy accuracy = Accuracy::strict);

/// Both return the number of records. An imported record replaces one with its key.
CLIFFLESS_API std::size_t export_tuning(const std::filesystem::path& file);
CLIFFLESS_API std::size_t import_tuning(const std::filesystem::path& file);

}  // namespace cliffless
