#include "platform/topology.hpp"

#include <algorithm>
#include <fstream>
#include <map>

#include "core/arithmetic.hpp"
#include "core/lazy.hpp"
#include "core/text.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;

/// The numbers in a file such as "0-3,8".
std::set<int> list_in(const fs::path& file) {
  std::string text;
  std::ifstream(file) >> text;
  std::set<int> numbers;
  for (const std::string_view range : split(text, ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_number<std::uint16_t>(range.substr(0, dash));
    const auto last = parse_number<std::uint16_t>(range.substr(dash + 1));
    if (!first || !last) continue;
    for (int number = *first; number <= *last; ++number) numbers.insert(number);
  }
  return numbers;
}

fs::path folder_of(int cpu, const fs::path& root) {
  return root / "sys/devices/system/cpu" / concat("cpu", cpu);
}

/// One CPU of each core.
Cpus cores_among(const Cpus& cpus, const fs::path& root) {
  Cpus cores;
  Cpus seen;
  for (const int cpu : cpus) {
    if (seen.contains(cpu)) continue;
    cores.insert(cpu);
    seen.merge(list_in(folder_of(cpu, root) / "topology/thread_siblings_list"));
  }
  return cores;
}

Index count_fast(Cpus cores, const fs::path& root) {
  // Intel names its efficiency cores.
  const Cpus atoms = list_in(root / "sys/devices/cpu_atom/cpus");
  if (!std::ranges::includes(atoms, cores))
    std::erase_if(cores, [&](int cpu) { return atoms.contains(cpu); });
  // Arm's have less capacity, and AMD's a lower clock. Cores of one kind differ by less than this.
  constexpr Index kFastPercent = 85;
  for (const char* measure : {"cpu_capacity", "cpufreq/cpuinfo_max_freq"}) {
    std::map<int, Index> speeds;
    Index best = 0;
    for (const int cpu : cores) {
      std::ifstream(folder_of(cpu, root) / measure) >> speeds[cpu];
      best = greater(best, speeds[cpu]);
    }
    const auto is_slow = [&](int cpu) {
      return speeds[cpu] > 0 && speeds[cpu] * 100 < best * kFastPercent;
    };
    if (std::erase_if(cores, is_slow) > 0) break;
  }
  return std::ssize(cores);
}

constinit Lazy<Topology> the_topology;

}  // namespace

Topology read_topology(const Cpus& cpus, const fs::path& root) {
  const Cpus cores = cores_among(cpus, root);
  const fs::path folder = root / "sys/devices/system/node";
  std::set<int> nodes = list_in(folder / "online");
  std::erase_if(nodes, [&](int node) {
    return std::ranges::none_of(list_in(folder / concat("node", node) / "cpulist"),
                                [&](int cpu) { return cpus.contains(cpu); });
  });
  return {static_cast<int>(cpus.size()), static_cast<int>(cores.size()),
          static_cast<int>(count_fast(cores, root)), std::move(nodes)};
}

const Topology& topology() {
  return the_topology.get([] { return read_topology(allowed_cpus(), "/"); });
}

}  // namespace cliffless
