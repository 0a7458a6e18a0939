#pragma once

#include <map>
#include <mutex>

#include "core/function_ref.hpp"
#include "gpu/opencl/objects.hpp"
#include "gpu/program.hpp"

namespace cliffless::gpu::opencl {

/// The kernels that have been built for one device in one context, which they keep alive.
class Programs {
 public:
  Programs(Object context, Object device, const DeviceInfo& info);

  bool are_for(Object context, Object device) const {
    return context == context_.get() && device == device_;
  }

  /// Builds it if need be. A kernel holds its arguments, so one thread uses it at a time.
  /// Throws GroupTooLarge if the compiled kernel cannot have the program's threads.
  void with_kernel(const Program& program, FunctionRef<void(Object kernel)> use);

 private:
  struct Built {
    std::mutex mutex;
    Handle program;
    Handle kernel;
    /// In a group, or 0 if the driver does not say.
    Index most_threads = 0;
  };

  void build(const Program& program, Built& built) const;
  std::string binary_of(Object program) const;

  Handle context_;
  Object device_;
  const DeviceInfo& info_;
  std::mutex mutex_;
  std::map<Program::Key, Built> built_;
};

}  // namespace cliffless::gpu::opencl
