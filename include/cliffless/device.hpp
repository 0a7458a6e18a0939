// The devices that calls can run on, beside the CPU: see docs/cuda.md and docs/opencl.md.
#pragma once

#include <cliffless/export.hpp>
#include <cliffless/view.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace cliffless {

/// A device or its driver is absent, or has failed. Later calls may still work.
class CLIFFLESS_API DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class CLIFFLESS_API DeviceMemoryError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// From "cpu", "opencl", "opencl:1" and the like. It need not exist.
CLIFFLESS_API Device parse_device(std::string_view name);
CLIFFLESS_API std::string to_string(Device device);

struct DeviceSummary {
  Device device;
  std::string name;
  /// Whether it is a processor of the host's kind, as PoCL's device is.
  bool is_cpu = false;
  bool has_f64 = false;
  std::int64_t memory_bytes = 0;
};

/// Of each kind, the GPUs come first.
CLIFFLESS_API std::vector<DeviceSummary> devices();

}  // namespace cliffless
