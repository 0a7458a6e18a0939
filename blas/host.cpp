#include "host.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/lazy.hpp"

namespace cliffless::blas {
namespace {

struct Object {
  std::string path;
  std::uintptr_t begin;
  std::uintptr_t end;
};

/// In the order of loading.
std::vector<Object> loaded_objects() {
  std::vector<Object> objects;
  const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
    Object object{info->dlpi_name, UINTPTR_MAX, 0};
    for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD) continue;
      const std::uintptr_t begin = info->dlpi_addr + segment.p_vaddr;
      object.begin = std::min(object.begin, begin);
      object.end = std::max(object.end, begin + segment.p_memsz);
    }
    static_cast<std::vector<Object>*>(list)->push_back(object);
    return 0;
  };
  dl_iterate_phdr(add, &objects);
  return objects;
}

/// The first library, other than this one, that itself defines dgemm under these names.
Host find_library(Names names) {
  const std::string dgemm =
      std::string(names.wheel ? "scipy_dgemm_" : "dgemm_") + (names.wide ? "64_" : "");
  Host host;
  host.names = names;
  for (const Object& object : loaded_objects()) {
    host.begin = object.begin;
    host.end = object.end;
    if (host.holds(reinterpret_cast<const void*>(&loaded_objects))) continue;
    // The program's own handle searches the global scope, and so would lead back here.
    if (object.path.empty()) continue;
    host.library = dlopen(object.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (host.library == nullptr) continue;
    if (host.holds(dlsym(host.library, dgemm.c_str()))) return host;
    dlclose(host.library);
  }
  return {};
}

/// The number that follows `key` in `text`, or 0.
int number_after(std::string_view text, std::string_view key) {
  int number = 0;
  if (const auto at = text.find(key); at != std::string_view::npos)
    std::from_chars(text.data() + at + key.size(), text.data() + text.size(), number);
  return number;
}

void describe_openblas(Host& host) {
  const auto config = host.openblas<const char*()>("openblas_get_config");
  const auto parallel = host.openblas<int()>("openblas_get_parallel");
  if (config == nullptr || parallel == nullptr || parallel() == 0) return;
  const std::string text = [&] {
    // Each call writes the same buffer anew.
    static constinit std::mutex mutex;
    const std::lock_guard lock(mutex);
    return std::string(config());
  }();
  if ((text.find("USE64BITINT") != std::string::npos) != host.names.wide) return;
  host.threaded_openblas = true;
  host.release = number_after(text, "OpenBLAS 0.3.");
  host.max_threads = number_after(text, "MAX_THREADS=");
  host.threads = host.openblas<int()>("openblas_get_num_threads");
}

constinit std::array<Lazy<Host>, 4> hosts;

}  // namespace

void* Host::decorated(std::string_view name) const {
  if (library == nullptr) return nullptr;
  const std::string bare(name);
  const std::string full = (names.wheel ? "scipy_" : "") + bare + (names.wide ? "64_" : "");
  void* function = dlsym(library, full.c_str());
  // Some builds leave their newer functions bare.
  return function != nullptr ? function : dlsym(library, bare.c_str());
}

Host find_host(Names names) {
  Host host = find_library(names);
  if (host.library != nullptr) {
    host.preempted = is_preloaded();
    host.threads = reinterpret_cast<int (*)()>(dlsym(host.library, "MKL_Get_Max_Threads"));
    describe_openblas(host);
  }
  dlerror();  // The program must not find our failed look-ups there.
  return host;
}

const Host& host_of(Names names) {
  return hosts[(names.wheel ? 2 : 0) + (names.wide ? 1 : 0)].get([&] { return find_host(names); });
}

void* find_in_host(const Entry& entry) {
  void* function = entry.in_host.load(std::memory_order_relaxed);
  if (function == nullptr) {
    const Host& host = host_of(entry.names);
    function = host.library != nullptr ? dlsym(host.library, entry.symbol) : nullptr;
    // Its own address marks an entry that the host lacks.
    if (!host.holds(function)) function = &entry.in_host;
    entry.in_host.store(function, std::memory_order_relaxed);
  }
  return function != &entry.in_host ? function : nullptr;
}

bool is_preloaded() {
  Dl_info first{};
  Dl_info own{};
  return dladdr(dlsym(dlopen(nullptr, RTLD_LAZY), "scipy_dgetrf_"), &first) != 0 &&
         dladdr(reinterpret_cast<const void*>(&loaded_objects), &own) != 0 &&
         first.dli_fbase == own.dli_fbase;
}

std::uint64_t load_count() {
  std::uint64_t count = 0;
  const auto read = [](dl_phdr_info* info, std::size_t /*size*/, void* result) {
    *static_cast<std::uint64_t*>(result) = info->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

}  // namespace cliffless::blas
