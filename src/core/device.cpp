#include <cliffless/device.hpp>

#include "core/text.hpp"

namespace cliffless {
namespace {

constexpr std::array<std::string_view, 3> kKinds = {"cpu", "cuda", "opencl"};

}  // namespace

std::string_view name_of(Device::Kind kind) { return kKinds.at(static_cast<std::size_t>(kind)); }

Device parse_device(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, ':');
  const auto* kind = std::ranges::find(kKinds, parts[0]);
  const int index = parts.size() == 1 ? 0 : parse_number<int>(parts[1]).value_or(-1);
  if (kind == kKinds.end() || parts.size() > 2 || index < 0 || (*kind == "cpu" && index != 0))
    refuse("the device '", name, "' is not cpu, opencl[:N] or cuda[:N]");
  return {static_cast<Device::Kind>(kind - kKinds.begin()), index};
}

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : concat(name_of(device.kind), ':', device.index);
}

}  // namespace cliffless
