// How many cores this process may keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace cliffless {

/// The tightest CPU quota on this process's cgroup (v1 or v2) and its parents, in cores rounded
/// up. `root` stands for "/".
std::optional<int> cgroup_cores(const std::filesystem::path& root);

/// `visible` cores, held to the cgroup quota.
int usable_cores(int visible, const std::filesystem::path& root);

}  // namespace cliffless
