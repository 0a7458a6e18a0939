// Tuning records: which plan a tuning kept for a kind of problem. docs/tuning.md gives the format.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel.hpp"
#include "platform/cpu_info.hpp"

namespace cliffless {

struct TuningKey {
  DeviceName device;
  /// The instruction set, or the kind of device.
  std::string target;
  /// 1 on a device.
  int threads = 0;
  /// Operation, types, layouts and accuracy.
  std::string kind;
  /// Sizes, with two buckets to each doubling.
  std::string bucket;

  friend bool operator==(const TuningKey&, const TuningKey&) = default;
};

TuningKey key_for(const Problem& problem, int threads);

struct TuningRecord {
  TuningKey key;
  /// What was tuned, and the plan for it: empty if the cost model's was not beaten.
  std::string problem;
  std::string plan;
  double speedup = 1;
  /// Where it was read from.
  std::filesystem::path file{};
};

/// The records for a problem, the nearest first: of this device, its architecture, its vendor.
std::vector<const TuningRecord*> records_for(const Problem& problem, int threads);

/// What the cache folder holds, read once. A damaged file is passed over with one warning.
const std::vector<TuningRecord>& stored_records();

/// Adds to the cache folder, in place of records with their keys. With none, it only makes sure
/// that it could.
void store_records(const std::vector<TuningRecord>& records);

/// Changes whenever this process stores records.
unsigned records_generation();

std::vector<TuningRecord> read_records(const std::filesystem::path& file);
void write_records(const std::filesystem::path& file, const std::vector<TuningRecord>& records);

}  // namespace cliffless
