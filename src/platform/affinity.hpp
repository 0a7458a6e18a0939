// Which CPUs the library's threads may run on.
#pragma once

#include <set>

namespace cliffless {

/// Logical CPUs, by the kernel's numbers.
using Cpus = std::set<int>;

/// Those of the main thread, which taskset and cgroups set, and those of the caller. Where an
/// OpenMP runtime has bound the main thread to its first place, all of its places count too.
/// Empty if the system does not say.
Cpus allowed_cpus();

/// Allocates nothing. If the system refuses, the thread keeps the CPUs that it has.
void bind_this_thread(const Cpus& cpus);

}  // namespace cliffless
