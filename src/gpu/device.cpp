#include "gpu/device.hpp"

#include "core/text.hpp"
#include "gpu/opencl/backend.hpp"

namespace cliffless {
namespace gpu {

std::string DeviceInfo::title() const {
  return concat(to_string(id), " (", printable(name.model), ')');
}

std::string absence_of(Device::Kind kind) {
  return kind == Device::Kind::opencl ? opencl::backend().absence()
                                      : "this build has no back end for it; use opencl";
}

const Backend& backend(Device::Kind kind) {
  if (const std::string reason = absence_of(kind); !reason.empty())
    throw DeviceError(concat(name_of(kind), " is not available: ", reason));
  return opencl::backend();
}

const DeviceInfo& info_of(Device device) {
  const std::span<const DeviceInfo> all = backend(device.kind).devices();
  if (device.index >= 0 && device.index < std::ssize(all)) return all[device.index];
  std::string known;
  for (const DeviceInfo& each : all) known += concat(known.empty() ? "" : ", ", each.title());
  throw DeviceError(concat("there is no ", to_string(device), "; this machine has ", known));
}

std::unique_ptr<Stream> open_stream(Device device, const Queue& queue) {
  return backend(device.kind).open(info_of(device).id.index, queue);
}

}  // namespace gpu

std::vector<DeviceSummary> devices() {
  std::vector<DeviceSummary> all;
  for (const Device::Kind kind : gpu::kKinds) {
    if (!gpu::absence_of(kind).empty()) continue;
    for (const gpu::DeviceInfo& each : gpu::backend(kind).devices())
      all.push_back({each.id, each.name.model, each.is_cpu, each.has_f64, each.memory_bytes});
  }
  return all;
}

}  // namespace cliffless
