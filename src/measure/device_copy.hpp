#pragma once

#include "gpu/device.hpp"

namespace cliffless {

/// Host memory with a copy on a device. For the CPU it is just that memory.
class DeviceCopy {
 public:
  DeviceCopy(Device device, std::span<std::byte> host);

  /// Points a view into the host's memory at the same place in the copy.
  template <class Void>
  void redirect(BasicView<Void>& view) const {
    if (!memory_) return;
    view.offset = static_cast<const std::byte*>(view.data) - host_.data();
    view.data = memory_.get();
    view.device = device_;
  }

  /// The first `bytes` go to the device, or come back.
  void push(Index bytes) const;
  void pull(Index bytes) const;

 private:
  Device device_;
  std::span<std::byte> host_;
  gpu::Handle memory_;
};

/// Returns when the library's own queue on a device is empty.
inline void wait_for(Device device) {
  if (device.kind != Device::Kind::cpu) gpu::open_stream(device)->wait();
}

/// The CPU's or the device's, for reports.
std::string processor_name(Device device);

}  // namespace cliffless
