// The subcommands. Each returns the exit status, and throws for bad input.
#pragma once

#include <string>
#include <vector>

#include "survey/benchmark.hpp"

namespace cliffless::cli {

struct Flags {
  /// Problem words and models.
  std::vector<std::string> subjects;
  bool json = false;
  /// Print in full what is otherwise summed up: tune's candidates, explain's kernels, and the
  /// tensors that bench skips.
  bool list = false;
  std::vector<int> threads;
  /// For bench and sweep: bytes from a cache line to each operand.
  std::vector<int> offsets = {0};
  BenchSettings bench;
  // For models.
  std::string batches = "1,512";
  std::string types = "f16";
  std::string quantize;
  bool unpacked = false;
  bool relaxed = false;
  // For tune.
  double budget = 60;
  bool exhaustive = false;
  std::string import_from;
  std::string export_to;
  // For sweep.
  bool quick = false;
  bool changing = false;
  std::string against;
  std::string report;
  /// For compare, in percent.
  double threshold = 2;
  /// For stress, in seconds.
  double duration = 600;
};

int info(const Flags& flags);
int explain(const Flags& flags);
int bench(const Flags& flags);
int tune(const Flags& flags);
int sweep(const Flags& flags);
int compare(const Flags& flags);
int stress(const Flags& flags);

}  // namespace cliffless::cli
