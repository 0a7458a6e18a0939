#include "platform/cores.hpp"

#include <algorithm>
#include <cliffless/options.hpp>
#include <fstream>

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;

std::optional<int> quota_in(const fs::path& group) {
  Index quota = 0;  // Stays 0 for "max", and is -1 for no limit in v1.
  Index period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(lesser(ceil_div(quota, period), kMaxThreads));
}

}  // namespace

std::optional<int> cgroup_cores(const fs::path& root) {
  std::optional<int> tightest;
  const auto visit = [&](const fs::path& group) {
    if (const auto cores = quota_in(group)) tightest = std::min(*cores, tightest.value_or(*cores));
  };
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const auto fields = split(line, ':');  // id:controllers:path
    if (fields.size() < 3) continue;
    const auto controllers = split(fields[1], ',');
    if (!fields[1].empty() && std::ranges::find(controllers, "cpu") == controllers.end()) continue;
    // A container may see its own group at the top of the mount, so every level counts.
    fs::path group = root / "sys/fs/cgroup" / fields[1];
    visit(group);
    const fs::path path = line.substr(fields[0].size() + fields[1].size() + 2);
    for (const fs::path& part : path.relative_path()) visit(group /= part);
  }
  return tightest;
}

int usable_cores(int visible, const fs::path& root) {
  return std::clamp(visible, 1, cgroup_cores(root).value_or(kMaxThreads));
}

}  // namespace cliffless
