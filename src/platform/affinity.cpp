#include "platform/affinity.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace cliffless {
namespace {

using Mask = std::array<cpu_set_t, 8>;  // Room for 8192 CPUs.

/// Thread 0 is the caller.
Cpus cpus_of(pid_t thread) {
  Mask mask{};
  Cpus cpus;
  if (sched_getaffinity(thread, sizeof mask, mask.data()) != 0) return cpus;
  for (int cpu = 0; cpu < 8 * static_cast<int>(sizeof mask); ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.insert(cpu);
  }
  return cpus;
}

bool openmp_may_bind() {
  return std::ranges::any_of(
      std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"},
      [](const char* name) { return std::getenv(name) != nullptr; });
}

/// Handles of the OpenMP runtimes that are loaded. Wheels bring their own, under names such as
/// libgomp-a34b3233.so.1, and out of the global scope.
std::vector<void*> openmp_runtimes() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
        const std::string_view path = object->dlpi_name;
        const std::string_view name = path.substr(path.rfind('/') + 1);
        if (name.starts_with("libgomp") || name.starts_with("libomp") ||
            name.starts_with("libiomp")) {
          static_cast<std::vector<std::string>*>(found)->emplace_back(path);
        }
        return 0;
      },
      &paths);
  std::map<void*, void*> by_function;  // Some of those only link a runtime.
  for (const std::string& path : paths) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (void* function = library != nullptr ? dlsym(library, "omp_get_num_places") : nullptr)
      by_function.emplace(function, library);
  }
  std::vector<void*> runtimes;
  runtimes.reserve(by_function.size());
  for (const auto& [function, library] : by_function) runtimes.push_back(library);
  // Asking LLVM's or Intel's starts it, and a second of them to start ends the process.
  const auto is_llvms = [](void* library) { return dlsym(library, "__kmpc_fork_call") != nullptr; };
  if (std::ranges::count_if(runtimes, is_llvms) > 1) std::erase_if(runtimes, is_llvms);
  return runtimes;
}

/// A runtime makes its places from the CPUs that the process had before it bound any thread.
std::vector<Cpus> places_of(void* runtime) {
  const auto count = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
  std::vector<Cpus> places;
  for (int place = 0, end = count(); place < end; ++place) {
    std::vector<int> cpus(size(place));
    list(place, cpus.data());
    places.emplace_back(cpus.begin(), cpus.end());
  }
  return places;
}

}  // namespace

Cpus allowed_cpus() {
  const Cpus main = cpus_of(getpid());
  const Cpus own = cpus_of(0);
  Cpus allowed = main;
  allowed.insert(own.begin(), own.end());
  if (!openmp_may_bind() || std::ssize(main) == sysconf(_SC_NPROCESSORS_CONF)) return allowed;
  for (void* runtime : openmp_runtimes()) {
    const std::vector<Cpus> places = places_of(runtime);
    // Otherwise the program has bound itself since, and means it.
    if (places.empty() || places.front() != main) continue;
    for (const Cpus& place : places) allowed.insert(place.begin(), place.end());
  }
  // LLVM's and Intel's bind a thread that asks them.
  if (cpus_of(0) != own) bind_this_thread(own);
  return allowed;
}

void bind_this_thread(const Cpus& cpus) {
  Mask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  sched_setaffinity(0, sizeof mask, mask.data());
}

}  // namespace cliffless
