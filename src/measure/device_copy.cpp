#include "measure/device_copy.hpp"

namespace cliffless {

DeviceCopy::DeviceCopy(Device device, std::span<std::byte> host) : device_(device), host_(host) {
  if (device.kind != Device::Kind::cpu)
    memory_ = gpu::open_stream(device)->allocate(std::ssize(host), host.data());
}

void DeviceCopy::push(Index bytes) const {
  if (memory_) gpu::open_stream(device_)->write(memory_.get(), 0, host_.first(bytes));
}

void DeviceCopy::pull(Index bytes) const {
  if (memory_) gpu::open_stream(device_)->read(memory_.get(), 0, host_.first(bytes));
}

std::string processor_name(Device device) {
  return device.kind == Device::Kind::cpu ? cpu_name() : gpu::info_of(device).name.model;
}

}  // namespace cliffless
