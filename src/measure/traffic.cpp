#include "measure/traffic.hpp"

#include "core/dtype.hpp"
#include "gpu/device.hpp"
#include "platform/cpu_info.hpp"
#include "platform/settings.hpp"

namespace cliffless {
namespace {

Index operand_bytes(const Problem& problem, const Operand& operand, Index rows, Index cols) {
  Index elements = rows * cols;
  for (int axis = 0; axis < problem.batch.size(); ++axis) {
    if (operand.batch_strides[axis] != 0) elements *= problem.batch[axis];
  }
  return bytes_of(operand.dtype, elements);
}

}  // namespace

Traffic traffic_of(const Problem& p) {
  const Index written = operand_bytes(p, p.c, p.m, p.n);
  if (!is_product(p.op)) return {{operand_bytes(p, p.a, p.m, p.n), 0}, written};
  return {{operand_bytes(p, p.a, p.m, p.k), operand_bytes(p, p.b, p.k, p.n)}, written};
}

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
