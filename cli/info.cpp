#include <fmt/core.h>

#include "commands.hpp"
#include "core/text.hpp"
#include "cpu/targets.hpp"
#include "gpu/device.hpp"
#include "output.hpp"
#include "plan/records.hpp"
#include "plan/table.hpp"
#include "platform/settings.hpp"

namespace cliffless::cli {
namespace {

Json describe_backends() {
  Json backends = Json::array();
  for (const Device::Kind kind : gpu::kKinds) {
    const std::string absence = gpu::absence_of(kind);
    Json& entry = backends.emplace_back(
        Json{{"name", name_of(kind)}, {"available", absence.empty()}, {"devices", Json::array()}});
    if (!absence.empty()) {
      entry["reason"] = absence;
      continue;
    }
    for (const gpu::DeviceInfo& device : gpu::backend(kind).devices()) {
      entry["devices"].push_back({{"device", to_string(device.id)},
                                  {"name", device.name.model},
                                  {"type", device.is_cpu ? "CPU" : "GPU"},
                                  {"units", device.units},
                                  {"memory_bytes", device.memory_bytes},
                                  {"f64", device.has_f64},
                                  {"driver", device.driver}});
      if (!device.unusable.empty()) entry["devices"].back()["reason"] = device.unusable;
    }
  }
  return backends;
}

void print_backends(const Json& backends) {
  const auto text = [](const Json& value) { return printable(value.get<std::string>()); };
  for (const Json& backend : backends) {
    if (backend.contains("reason"))
      fmt::print("{:10} unavailable: {}\n", text(backend["name"]), text(backend["reason"]));
    for (const Json& device : backend["devices"]) {
      fmt::print("{:10} {}: {}, {} units, {} MB, {}f64; driver {}\n", text(device["device"]),
                 text(device["name"]), text(device["type"]), device["units"].get<Index>(),
                 device["memory_bytes"].get<Index>() >> 20, device["f64"] ? "" : "no ",
                 text(device["driver"]));
      if (device.contains("reason")) fmt::print("{:10} {}\n", "", text(device["reason"]));
    }
  }
}

void print_kernels(Device device) {
  fmt::print("kernels");
  std::string_view listed;
  for (const Record& record : kernel_table(device)) {
    if (record.kernel->target() != listed) {
      listed = record.kernel->target();
      fmt::print("\n  {:12}", listed);
      if (record.unavailable != nullptr) fmt::print("unavailable: {}", record.unavailable);
    }
    if (record.unavailable == nullptr) fmt::print("{} ", record.kernel->family());
  }
  fmt::print("\n");
}

}  // namespace

int info(const Flags& flags) {
  const Device device = flags.bench.device;
  const bool on_cpu = device.kind == Device::Kind::cpu;
  Limits limits(device);
  const int threads = on_cpu ? flags.threads.back() : default_threads();
  const std::string_view target = name_of(cpu::best_instruction_set().isa);
  const double f32 = limits.flops(DType::f32, threads) / 1e9;
  const double f64 =
      on_cpu || gpu::info_of(device).has_f64 ? limits.flops(DType::f64, threads) / 1e9 : 0;
  const double memory = limits.bandwidth(beyond_cache_bytes(device), threads) / 1e9;
  const Json backends = describe_backends();

  if (flags.json) {
    Json kernels = Json::array();
    for (const Record& record : kernel_table(device)) {
      Json& entry = kernels.emplace_back(
          Json{{"name", record.kernel->name()}, {"available", record.unavailable == nullptr}});
      if (record.unavailable != nullptr) entry["reason"] = record.unavailable;
    }
    print_json({{"version", kJsonVersion},
                {"cliffless", version()},
                {"cpu", cpu_name()},
                {"cores", settings().cores},
                {"threads", threads},
                {"isa", target},
                {"cache_bytes", {cache_bytes(1), cache_bytes(2), cache_bytes(3)}},
                {"backends", backends},
                {"device", to_string(device)},
                {"limits", {{"f32_gflops", f32}, {"f64_gflops", f64}, {"read_gbps", memory}}},
                {"kernels", kernels}});
    return 0;
  }

  fmt::print("cliffless  {}\n", version());
  fmt::print("cpu        {}\n", printable(cpu_name()));
  fmt::print("caches     L1 {} KB, L2 {} KB, L3 {} KB\n", cache_bytes(1) >> 10,
             cache_bytes(2) >> 10, cache_bytes(3) >> 10);
  fmt::print("threads    {} (usable cores: {})\n", threads, settings().cores);
  fmt::print("isa        {}\n", target);
  print_backends(backends);
  fmt::print("limits     {:.0f} GFLOP/s in f32, {:.0f} in f64, {:.1f} GB/s from memory, on {}\n",
             f32, f64, memory, to_string(device));
  fmt::print("tuning     {} records in {}\n", stored_records().size(),
             printable(settings().cache_folder.string()));
  print_kernels(device);
  return 0;
}

}  // namespace cliffless::cli
