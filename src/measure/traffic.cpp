#include "measure/traffic.hpp"

#include "gpu/device.hpp"
#include "platform/cpu_info.hpp"
#include "platform/settings.hpp"

namespace cliffless {

Index beyond_cache_bytes(Device device) {
  if (device.kind != Device::Kind::cpu) {
    const gpu::DeviceInfo& info = gpu::info_of(device);
    return lesser(greater(4 * info.cache_bytes, Index{256} << 20), info.largest_allocation / 4);
  }
  // Some CPUs have one last-level cache for every eight cores.
  const Index caches = cache_bytes(3) * ceil_div(settings().cores, 8);
  return std::clamp<Index>(4 * caches, Index{256} << 20, Index{2} << 30);
}

}  // namespace cliffless
