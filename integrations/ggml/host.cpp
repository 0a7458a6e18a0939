#include "host.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "core/text.hpp"

namespace cliffless::ggml {
namespace {

constinit std::atomic<void*> loader{nullptr};
constinit std::atomic<int> asked_threads{0};

template <class Code>
const char* library_of(Code* code) {
  Dl_info place{};
  return dladdr(reinterpret_cast<const void*>(code), &place) != 0 ? place.dli_fname : nullptr;
}

/// The first device of a type for which `holds(type)`, or null.
template <class Predicate>
ggml_backend_dev_t find_device(Predicate holds) {
  // A null handle is RTLD_DEFAULT.
  const auto count =
      reinterpret_cast<decltype(&ggml_backend_dev_count)>(dlsym(loader, "ggml_backend_dev_count"));
  const auto get =
      reinterpret_cast<decltype(&ggml_backend_dev_get)>(dlsym(loader, "ggml_backend_dev_get"));
  for (std::size_t i = 0; count != nullptr && get != nullptr && i < count(); ++i) {
    if (ggml_backend_dev_t device = get(i); holds(device->iface.get_type(device))) return device;
  }
  return nullptr;
}

}  // namespace

void note_loader(const void* code) {
  if (const char* library = library_of(code)) loader = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
}

void note_arguments(int count, char** arguments) {
  const char* text = std::getenv("LLAMA_ARG_THREADS");
  for (int i = 1; i + 1 < count; ++i) {
    if (const std::string_view flag = arguments[i]; flag == "-t" || flag == "--threads")
      text = arguments[i + 1];
  }
  // llama-bench takes a list. Another program may mean something else, so it is only a cap.
  if (text != nullptr)
    asked_threads =
        static_cast<int>(std::clamp<long>(std::strtol(text, nullptr, 10), 0, kMaxThreads));
}

void note_threads(int threads) { asked_threads = threads; }

void check_version(std::string_view ours) {
  const auto version = reinterpret_cast<decltype(&ggml_version)>(dlsym(loader, "ggml_version"));
  if (version == nullptr) return;
  // A suffix such as "-dirty" may follow.
  if (const std::string_view theirs = version(); theirs.substr(0, theirs.find('-')) != ours) {
    refuse<std::runtime_error>("it was built for ggml ", ours, ", but this program has ", theirs,
                               "; run `cliffless plug-in` for that one");
  }
}

ggml_backend_dev_t cpu_device() {
  return find_device([](auto type) { return type == GGML_BACKEND_DEVICE_TYPE_CPU; });
}

bool has_gpu() {
  return find_device([](auto type) {
           return type != GGML_BACKEND_DEVICE_TYPE_CPU && type != GGML_BACKEND_DEVICE_TYPE_ACCEL;
         }) != nullptr;
}

bool may_have_feature(std::string_view name) {
  ggml_backend_dev_t cpu = cpu_device();
  const auto features = reinterpret_cast<ggml_backend_get_features_t>(
      cpu != nullptr ? cpu->reg->iface.get_proc_address(cpu->reg, "ggml_backend_get_features")
                     : nullptr);
  if (features == nullptr) return true;
  for (const ggml_backend_feature* feature = features(cpu->reg); feature->name != nullptr;
       ++feature) {
    if (feature->name == name) return true;
  }
  return false;
}

OpenMpTeam::Runtime openmp_runtime() {
  // A wheel's runtime has a name of its own, and only the library that links it can see it.
  ggml_backend_dev_t cpu = cpu_device();
  const char* library = cpu != nullptr ? library_of(cpu->iface.init_backend) : nullptr;
  const bool is_shared = library != nullptr && dlopen(library, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  return OpenMpTeam::runtime_of(is_shared ? library : nullptr);
}

OpenMpTeam team_for_packing() {
  const int asked = asked_threads;
  return {openmp_runtime(), asked > 0 ? std::min(asked, default_threads()) : default_threads()};
}

void report(const char* name, const std::exception& error) {
  std::fprintf(stderr, "cliffless: %s: %s\n", printable(name).c_str(), error.what());
}

}  // namespace cliffless::ggml
