// The cores and NUMA nodes behind a set of logical CPUs, from /sys.
#pragma once

#include <filesystem>
#include <set>

#include "platform/affinity.hpp"

namespace cliffless {

struct Topology {
  int cpus = 0;
  /// Physical ones: hardware threads of one core count once.
  int cores = 0;
  /// Those of the cores that are of the fastest kind among them. The others are efficiency cores.
  int fast_cores = 0;
  /// The NUMA nodes that hold any of the CPUs.
  std::set<int> nodes;

  friend bool operator==(const Topology&, const Topology&) = default;
};

/// `root` stands for "/". Where its files say nothing, each CPU is a fast core.
Topology read_topology(const Cpus& cpus, const std::filesystem::path& root);

/// Of allowed_cpus(), read once.
const Topology& topology();

}  // namespace cliffless
