// Compiled programs, kept in the cache folder. An entry that is damaged or for something else is
// as good as none, and a folder that cannot be written costs only time.
#pragma once

#include "core/function_ref.hpp"
#include "gpu/device.hpp"

namespace cliffless::gpu {

/// How a back end makes one program.
struct Compiler {
  /// Returns whether the driver took the binary.
  FunctionRef<bool(std::string_view binary)> load;
  FunctionRef<void()> compile;
  /// Of what was compiled; empty if the driver gives none.
  FunctionRef<std::string()> binary;
};

/// Loads the entry for all of these, or else compiles and stores it.
void build_cached(const DeviceInfo& device, std::string_view name, std::string_view options,
                  std::string_view source, const Compiler& compiler);

}  // namespace cliffless::gpu
