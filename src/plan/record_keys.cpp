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

/// By rows, by columns, or scattered.
char layout_of(const Operand& operand) {
  return operand.col_stride == 1 ? 'n' : operand.row_stride == 1 ? 't' : 's';
}

}  // namespace

TuningKey key_for(const Problem& p, int threads) {
  std::string kind = concat(name_of(p.op), ':', p.a.dtype, '/', layout_of(p.a));
  if (is_product(p.op)) kind += concat(':', p.b.dtype, '/', p.packed ? 'p' : layout_of(p.b));
  kind += concat(':', p.c.dtype, '/', layout_of(p.c), p.in_place ? ":inplace" : "",
                 p.accuracy == Accuracy::relaxed ? ":relaxed" : "");
  const std::string bucket = concat(bucket_of(p.batch_count()), 'x', bucket_of(p.m), 'x',
                                    bucket_of(p.n), 'x', bucket_of(p.k));
  if (p.on_device())
    return {gpu::info_of(p.device).name, std::string(name_of(p.device.kind)), 1, kind, bucket};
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
