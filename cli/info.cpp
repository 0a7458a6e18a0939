#include <fmt/core.h>

#include "commands.hpp"
#include "cpu/targets.hpp"
#include "output.hpp"
#include "plan/records.hpp"
#include "plan/table.hpp"
#include "platform/cpu_info.hpp"
#include "platform/settings.hpp"

namespace cliffless::cli {

int info(const Flags& flags) {
  Limits limits;
  const int threads = flags.threads.back();
  const std::string_view target = name_of(cpu::best_target().isa);
  const double f32 = limits.flops(DType::f32, threads) / 1e9;
  const double f64 = limits.flops(DType::f64, threads) / 1e9;
  const double memory = limits.bandwidth(beyond_cache_bytes(), threads) / 1e9;

  if (flags.json) {
    Json kernels = Json::array();
    for (const Record& record : kernel_table()) {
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
  fmt::print("limits     {:.0f} GFLOP/s in f32, {:.0f} in f64, {:.1f} GB/s from memory\n", f32, f64,
             memory);
  fmt::print("tuning     {} records in {}\n", stored_records().size(),
             printable(settings().cache_folder.string()));
  fmt::print("kernels");
  std::string_view listed;
  for (const Record& record : kernel_table()) {
    if (record.kernel->target() != listed) {
      listed = record.kernel->target();
      fmt::print("\n  {:12}", listed);
      if (record.unavailable != nullptr) fmt::print("unavailable: {}", record.unavailable);
    }
    if (record.unavailable == nullptr) fmt::print("{} ", record.kernel->family());
  }
  fmt::print("\n");
  return 0;
}

}  // namespace cliffless::cli
