// The subcommands. Each returns the exit status, and throws for bad input.
#pragma once

#include <string>
#include <vector>

#include "measure/benchmark.hpp"

namespace cliffless::cli {

struct Flags {
  /// Problem words and models.
  std::vector<std::string> subjects;
  bool json = false;
  std::vector<int> threads;
  BenchSettings bench;
  // For models.
  std::string batches = "1,512";
  std::string types = "f16";
  std::string quantize;
  bool unpacked = false;
  bool relaxed = false;
};

int info(const Flags& flags);
int explain(const Flags& flags);
int bench(const Flags& flags);

}  // namespace cliffless::cli
