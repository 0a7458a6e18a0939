// What the system says of the CPU, for its model, for reports and for the keys of tuning records.
#pragma once

#include <string>

#include "core/arithmetic.hpp"

namespace cliffless {

struct DeviceName {
  std::string model;
  std::string architecture;
  std::string vendor;

  friend bool operator==(const DeviceName&, const DeviceName&) = default;
};

DeviceName cpu_identity();
inline std::string cpu_name() { return cpu_identity().model; }

/// The size of a core's data cache at level 1, 2 or 3, or 0 if the system does not say.
Index cache_bytes(int level);

}  // namespace cliffless
