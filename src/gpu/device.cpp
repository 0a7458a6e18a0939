#include "gpu/device.hpp"

#include "core/text.hpp"
#include "gpu/cuda/backend.hpp"
#include "gpu/opencl/backend.hpp"

namespace cliffless {
namespace gpu {
namespace {

const Backend& any_backend(Device::Kind kind) {
  return kind == Device::Kind::opencl ? opencl::backend() : cuda::backend();
}

}  // namespace

std::string DeviceInfo::title() const {
  return concat(to_string(id), " (", printable(name.model), ')');
}

std::string absence_of(Device::Kind kind) { return any_backend(kind).absence(); }

const Backend& backend(Device::Kind kind) {
  if (const std::string reason = absence_of(kind); !reason.empty())
    throw DeviceError(concat(name_of(kind), " is not available: ", reason));
  return any_backend(kind);
}

const DeviceInfo& info_of(Device device) {
  const std::span<const DeviceInfo> all = backend(device.kind).devices();
  if (device.index >= 0 && device.index < std::ssize(all)) {
    const DeviceInfo& info = all[device.index];
    if (!info.unusable.empty()) throw DeviceError(concat(info.title(), ' ', info.unusable));
    return info;
  }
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
    for (const gpu::DeviceInfo& each : gpu::backend(kind).devices()) {
      if (each.unusable.empty())
        all.push_back({each.id, each.name.model, each.is_cpu, each.has_f64, each.memory_bytes});
    }
  }
  return all;
}

}  // namespace cliffless
