#include "plan/table.hpp"

#include <set>

#include "core/lazy.hpp"
#include "cpu/admission.hpp"
#include "cpu/attention/kernel.hpp"
#include "cpu/dense/dense_kernel.hpp"
#include "cpu/elements/kernels.hpp"
#include "cpu/order.hpp"
#include "cpu/targets.hpp"
#include "gpu/families.hpp"

namespace cliffless {
namespace {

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

std::vector<Record> make_cpu_table(const cpu::CpuModel& model,
                                   FunctionRef<const char*(const cpu::InstructionSet&)> why_not) {
  const cpu::Target& packer =
      *std::ranges::find_if(cpu::instruction_sets(), [&](const cpu::InstructionSet& set) {
         return set.complete && why_not(set) == nullptr;
       })->target;
  std::vector<Record> records;
  // The families, and the types of A, that a faster instruction set already has a kernel for.
  std::set<std::pair<std::string_view, DType>> covered;
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    const char* unavailable = why_not(set);
    const auto add = [&](std::unique_ptr<const Kernel> kernel, DType type) {
      const bool competes =
          unavailable == nullptr && covered.emplace(kernel->family(), type).second;
      records.push_back({std::move(kernel), unavailable, competes, set.isa});
    };
    for (const cpu::Family* family :
         {&cpu::kDirect, &cpu::kTiled, &cpu::kResident, &cpu::kBlocked, &cpu::kGemv, &cpu::kDot,
          &cpu::kComplexGemv, &cpu::kComplexDot, &cpu::kStrassen, &cpu::kThreeProducts,
          &cpu::kDequantizing, &cpu::kInt8, &cpu::kMatrix}) {
      auto kernel = std::make_unique<cpu::DenseKernel>(model, set, packer, *family);
      const cpu::MicroKernel* record = kernel->first_micro_kernel();
      if (record != nullptr) add(std::move(kernel), record->a_type);
    }
    if (set.conversions != nullptr) add(cpu::make_convert_kernel(model, set, false), DType::bf16);
    if (set.matrix_unit() != nullptr)
      add(cpu::make_attention_kernel(model, set, true), DType::bf16);
    if (!set.complete) continue;
    for (const bool transposes : {false, true})
      add(cpu::make_convert_kernel(model, set, transposes), DType::f32);
    for (const bool across : {false, true})
      add(cpu::make_softmax_kernel(model, set, across), DType::f32);
    for (const bool prefills : {false, true})
      add(cpu::make_attention_kernel(model, set, prefills), DType::f32);
  }
  return records;
}

const std::vector<Record>& kernel_table(Device device) {
  if (device.kind == Device::Kind::cpu) {
    return cpu_table.get([] {
      return make_cpu_table(cpu::cpu_model(),
                            [](const cpu::InstructionSet& set) { return cpu::not_admitted(set); });
    });
  }
  const int index = gpu::info_of(device).id.index;
  return device_tables[static_cast<std::size_t>(device.kind)].get(
      [&] { return make_tables(gpu::backend(device.kind)); })[index];
}

Order strict_order(const Problem& problem, std::span<const Record> table) {
  bool has_bf16_dot = false;
  for (const Record& record : table) {
    if (!record.preferred) continue;
    if (record.isa == Isa::amx && cpu::suits_matrix_unit(problem) &&
        record.kernel->serves(problem) && record.kernel->unsupported(problem) == nullptr)
      return {record.kernel->order()};
    has_bf16_dot |= record.isa == Isa::avx512_bf16;
  }
  return cpu::strict_order(problem, has_bf16_dot);
}

std::vector<const Kernel*> preferred_kernels(Device device) {
  std::vector<const Kernel*> kernels;
  for (const Record& record : kernel_table(device)) {
    if (record.preferred) kernels.push_back(record.kernel.get());
  }
  return kernels;
}

}  // namespace cliffless
