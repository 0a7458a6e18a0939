// The environment variables, read once, at the first call.
#pragma once

#include <filesystem>
#include <optional>

#include "core/front_ends.hpp"
#include "platform/deference.hpp"
#include "platform/isa.hpp"

namespace cliffless {

struct Settings {
  int cores = 1;
  int threads = 1;
  std::optional<Isa> max_isa;
  Deference deference;
  bool verbose = false;
  /// For tuning records; empty if there is none.
  std::filesystem::path cache_folder;
  /// Where to look for NVRTC and cuBLASLt, first and last. The first may be empty.
  std::filesystem::path cuda_folder;
  std::filesystem::path cuda_home;
};

/// Throws std::invalid_argument if a variable has a value that makes no sense.
CLIFFLESS_FOR_FRONT_ENDS const Settings& settings();

}  // namespace cliffless
