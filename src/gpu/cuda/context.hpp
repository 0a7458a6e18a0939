#pragma once

#include <map>
#include <mutex>

#include "core/text.hpp"
#include "gpu/cuda/api.hpp"
#include "gpu/device.hpp"
#include "gpu/program.hpp"

namespace cliffless::gpu::cuda {

/// `doing` is as in "cannot launch dot".
template <class... Parts>
void check(Status status, const DeviceInfo& device, const Parts&... doing) {
  if (status == 0) return;
  const std::string message = concat(device.title(), " cannot ", doing..., ": ", name_of(status));
  if (status == ERROR_OUT_OF_MEMORY)
    throw DeviceMemoryError(concat(message, " (it has ", device.memory_bytes >> 20, " MB)"));
  throw DeviceError(status == ERROR_INVALID_HANDLE
                        ? message + "; the stream must be one of this device's"
                        : message);
}

/// Lets this thread do what a capture elsewhere would forbid. It is for what happens once, such as
/// loading a program, and for freeing: none of that belongs in a graph.
class OutsideCapture {
 public:
  OutsideCapture() { cu().ThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { cu().ThreadExchangeStreamCaptureMode(&mode_); }

 private:
  int mode_ = CAPTURE_MODE_RELAXED;
};

/// A device's primary context, which the runtime and the frameworks use too, and all that is kept
/// in it for good.
class Context {
 public:
  Context(const DeviceInfo& info, int device);

  /// Makes it this thread's, and then puts back the one that was.
  class Current {
   public:
    explicit Current(const Context& context);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();
  };

  const DeviceInfo& info() const { return info_; }
  Index most_groups() const { return most_groups_; }

  /// Calls `release` in this context. In a forked child or at exit it does nothing.
  Handle own(Object object, Status (*release)(Object)) const;

  /// These expect it to be current. Each makes its object at first use.
  Object function_of(const Program& program);
  Object library();
  /// Null if the device has no pools.
  Object pool();

 private:
  struct Once {
    std::mutex mutex;
    Object object = nullptr;

    Object get(FunctionRef<Object()> make);
  };

  const DeviceInfo& info_;
  int device_;
  Object primary_ = nullptr;
  Index most_groups_;
  std::mutex mutex_;
  std::map<Program::Key, Once> functions_;
  Once library_;
  Once pool_;
};

int attribute_of(int device, int attribute);

}  // namespace cliffless::gpu::cuda
