// The environment variables, read once, at the first call.
#pragma once

#include <filesystem>
#include <optional>

#include "platform/isa.hpp"

namespace cliffless {

struct Settings {
  int cores = 1;
  int threads = 1;
  std::optional<Isa> max_isa;
  /// There are no kernels for AMX, so on a CPU that has it the plug-ins leave bf16 and integer
  /// products to their host, unless the instruction set is capped.
  bool defers_to_amx = false;
  bool verbose = false;
  /// For tuning records; empty if there is none.
  std::filesystem::path cache_folder;
  /// Where to look for NVRTC and cuBLASLt, first and last. The first may be empty.
  std::filesystem::path cuda_folder;
  std::filesystem::path cuda_home;
};

/// Throws std::invalid_argument if a variable has a value that makes no sense.
const Settings& settings();

}  // namespace cliffless
