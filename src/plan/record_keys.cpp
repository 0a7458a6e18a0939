#include <bit>
#include <cstdlib>

#include "core/lazy.hpp"
#include "core/text.hpp"
#include "cpu/targets.hpp"
#include "gpu/device.hpp"
#include "plan/records.hpp"

namespace cliffless {
namespace {

constinit Lazy<DeviceName> this_cpu;

/// The least of 1, 2, 3, 4, 6, 8, 12, 16, 24 ... that is no smaller.
Index bucket_of(Index size) {
  const auto power = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(size)));
  return 4 * size <= 3 * power ? power / 4 * 3 : power;
}

}  // namespace

TuningKey key_for(const Problem& p, int threads) {
  const std::string kind =
      concat(p.name(), ':', p.visit([](const auto& each) { return each.tuning_class(); }),
             p.accuracy() == Accuracy::relaxed ? ":relaxed" : "");
  std::string bucket;
  for (const Index size : p.sizes()) bucket += concat(bucket.empty() ? "" : "x", bucket_of(size));
  if (p.on_device())
    return {gpu::info_of(p.device()).name, std::string(name_of(p.device().kind)), 1, kind, bucket};
  return {this_cpu.get(cpu_identity), std::string(name_of(cpu::best_instruction_set().isa)),
          threads, kind, bucket};
}

std::vector<const TuningRecord*> records_for(const Problem& problem, int threads) {
  std::vector<const TuningRecord*> found;
  const std::vector<TuningRecord>& records = stored_records();
  if (records.empty()) return found;
  const TuningKey wanted = key_for(problem, threads);
  for (const TuningRecord& record : records) {
    const TuningKey& key = record.key;
    if (key.bucket == wanted.bucket && key.kind == wanted.kind && key.threads == wanted.threads &&
        key.target == wanted.target && key.device.vendor == wanted.device.vendor)
      found.push_back(&record);
  }
  std::ranges::stable_sort(found, {}, [&](const TuningRecord* record) {
    const DeviceName& device = record->key.device;
    return device == wanted.device ? 0 : device.architecture == wanted.device.architecture ? 1 : 2;
  });
  return found;
}

}  // namespace cliffless
