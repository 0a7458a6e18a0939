#include "plan/table.hpp"

#include "core/lazy.hpp"
#include "cpu/dense/dense_kernel.hpp"
#include "cpu/elements/kernels.hpp"
#include "cpu/targets.hpp"
#include "gpu/families.hpp"

namespace cliffless {
namespace {

std::vector<Record> make_table() {
  std::vector<Record> records;
  for (const cpu::Target* target : cpu::all_targets()) {
    const auto add = [&](std::unique_ptr<const Kernel> kernel) {
      records.push_back(
          {std::move(kernel), cpu::unavailable(*target), target == &cpu::best_target()});
    };
    for (const cpu::Family* family :
         {&cpu::kDirect, &cpu::kTiled, &cpu::kBlocked, &cpu::kStream, &cpu::kDot,
          &cpu::kComplexStream, &cpu::kComplexDot, &cpu::kStrassen, &cpu::kThreeProducts,
          &cpu::kQuantFloats, &cpu::kQuantRounded}) {
      add(std::make_unique<cpu::DenseKernel>(*target, *family));
    }
    for (const bool transposes : {false, true}) add(cpu::make_convert_kernel(*target, transposes));
    for (const bool across : {false, true}) add(cpu::make_softmax_kernel(*target, across));
  }
  return records;
}

using Tables = std::vector<std::vector<Record>>;

Tables make_tables(const gpu::Backend& backend) {
  Tables tables;
  for (const gpu::DeviceInfo& device : backend.devices()) {
    std::vector<Record>& records = tables.emplace_back();
    for (const gpu::Family* family : gpu::families_of(device.id.kind))
      records.push_back({std::make_unique<gpu::DeviceKernel>(device, *family), nullptr, true});
  }
  return tables;
}

constinit Lazy<std::vector<Record>> cpu_table;
/// For each kind of device.
constinit std::array<Lazy<Tables>, 3> device_tables;

}  // namespace

const std::vector<Record>& kernel_table(Device device) {
  if (device.kind == Device::Kind::cpu) return cpu_table.get(make_table);
  const int index = gpu::info_of(device).id.index;
  return device_tables[static_cast<std::size_t>(device.kind)].get(
      [&] { return make_tables(gpu::backend(device.kind)); })[index];
}

std::vector<const Kernel*> preferred_kernels(Device device) {
  std::vector<const Kernel*> kernels;
  for (const Record& record : kernel_table(device)) {
    if (record.preferred) kernels.push_back(record.kernel.get());
  }
  return kernels;
}

}  // namespace cliffless
