#pragma once

#include "output.hpp"
#include "survey/model_benchmark.hpp"

namespace cliffless::cli {

/// The results of `bench`: a table that grows as they come, or JSON at the end.
class Report {
 public:
  /// `width` is that of the longest problem word.
  Report(bool json, bool cold, std::size_t width) : json_(json), cold_(cold), width_(width) {}

  void add(const Measurement& measurement);

  void begin_model(std::string_view name, const ModelWeights& weights, bool list_skipped);
  void add_model_run(std::string_view name, const ModelRun& run,
                     const std::vector<MatrixGroup>& groups);

  /// Returns whether every answer was right.
  bool finish() const;

 private:
  Json& add(const Measurement& measurement, std::string_view label);

  bool json_;
  bool cold_;
  std::size_t width_;
  /// ModelWeights::share of the model that has begun.
  double share_ = 1;
  bool headed_ = false;
  /// Whether the heading is that for products.
  bool products_ = true;
  bool complex_ = false;
  bool correct_ = true;
  Json results_ = Json::array();
};

}  // namespace cliffless::cli
