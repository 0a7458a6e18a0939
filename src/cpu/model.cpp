#include "cpu/model.hpp"

#include <algorithm>
#include <array>

#include "core/lazy.hpp"
#include "cpu/targets.hpp"
#include "platform/cpu_info.hpp"

namespace cliffless::cpu {
namespace {

constexpr CpuModel kModels[] = {
#include "cpu_models.inc"
};

/// Its models suit vectors of any width up to 256 bits, and serve vendors that have none.
constexpr std::string_view kUsualVendor = "AuthenticAMD";

/// "cpu family 25" of "cpu family 25, model 1".
std::string_view family_of(std::string_view architecture) {
  return architecture.substr(0, architecture.find(','));
}

constinit Lazy<CpuModel> this_cpu;

}  // namespace

std::span<const CpuModel> cpu_models() { return kModels; }

CpuModel model_for(std::string_view vendor, std::string_view architecture, int lanes,
                   const Caches& reported) {
  const auto nearness = [&](const CpuModel& model) {
    const bool own = model.vendor == vendor;
    return std::array{model.lanes == std::max(lanes, 8),
                      own && model.architecture == architecture,
                      own && family_of(model.architecture) == family_of(architecture),
                      own && model.caches.l2 == reported.l2,
                      model.is_default,
                      own,
                      model.vendor == kUsualVendor};
  };
  CpuModel model = *std::ranges::max_element(kModels, {}, nearness);
  for (const auto level : {&Caches::l1, &Caches::l2, &Caches::l3}) {
    if (reported.*level > 0) model.caches.*level = reported.*level;
  }
  // Blocks leave half of L2 to what passes through it.
  for (Index* block : {&model.blocks.resident, &model.blocks.large})
    *block = std::clamp<Index>(model.caches.l2 / 2, 128 << 10, *block);
  model.blocks.deep = lesser(model.blocks.deep, model.blocks.large);
  return model;
}

const CpuModel& cpu_model() {
  return this_cpu.get([] {
    const DeviceName name = cpu_identity();
    return model_for(name.vendor, name.architecture, best_target().lanes(),
                     {cache_bytes(1), cache_bytes(2), cache_bytes(3)});
  });
}

}  // namespace cliffless::cpu
