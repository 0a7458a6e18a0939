#include "gpu/cuda/api.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "core/lazy.hpp"
#include "core/text.hpp"
#include "platform/own_folder.hpp"
#include "platform/settings.hpp"

namespace cliffless::gpu::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 12;

void* open_library(const fs::path& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

/// `wheel` is the folder that it has in NVIDIA's wheels for CUDA 12. Of the copies with the newest
/// major version, it takes the one in CLIFFLESS_CUDA_PATH, or else the first with the best rank.
void* find_library(const char* name, const char* wheel, int (*rank_of)(void* library) = nullptr) {
  const fs::path wheels = own_folder().parent_path() / "nvidia";
  for (int major = cu().version / 1000; major >= kOldestMajor; --major) {
    const std::string file = concat("lib", name, ".so.", major);
    const auto open_in = [&](const fs::path& folder) -> void* {
      if (folder.empty()) return nullptr;
      for (const fs::path& place :
           {folder, folder / concat("cu", major) / "lib", folder / wheel / "lib"}) {
        if (void* library = open_library(place / file)) return library;
      }
      return nullptr;
    };
    if (void* library = open_in(settings().cuda_folder)) return library;
    void* best = nullptr;
    for (int place = 0; place < 3 && (best == nullptr || rank_of != nullptr); ++place) {
      // The name alone finds a copy that the host has loaded, and then the system's.
      void* library = place == 0   ? open_library(file)
                      : place == 1 ? open_in(wheels)
                                   : open_library(settings().cuda_home / "lib64" / file);
      if (library != nullptr && (best == nullptr || rank_of(library) > rank_of(best)))
        std::swap(best, library);
      if (library != nullptr) dlclose(library);
    }
    if (best != nullptr) return best;
  }
  return nullptr;
}

int nvrtc_version(void* library) {
  int major = 0;
  int minor = 0;
  if (void* ask = dlsym(library, "nvrtcVersion"))
    reinterpret_cast<decltype(Nvrtc::Version)>(ask)(&major, &minor);
  return 1000 * major + 10 * minor;
}

std::string how_to_get(const char* what) {
  return concat(what, " of CUDA ", kOldestMajor, " to ", cu().version / 1000,
                " cannot be loaded; install the CUDA toolkit or cliffless[cuda12], or name its "
                "folder in CLIFFLESS_CUDA_PATH");
}

void* find_function(void* library, const char* symbol, Library& api) {
  void* function = dlsym(library, symbol);
  if (function == nullptr) api.failure = concat("its libraries are too old to have ", symbol);
  return function;
}

#define CLIFFLESS_LOAD(name, symbol, ...) \
  api.name = reinterpret_cast<decltype(api.name)>(find_function(library, #symbol, api));

std::string error_name(const Driver& driver, Status status) {
  const char* name = nullptr;
  return driver.GetErrorName(status, &name) == 0 ? name : concat("CUDA error ", status);
}

std::string start(Driver& api) {
  const Status status = api.Init(0);
  if (status == ERROR_NO_DEVICE) return "the driver finds no GPU; see CUDA_VISIBLE_DEVICES";
  if (status != 0) {
    return concat("the driver cannot start: ", error_name(api, status),
                  status == ERROR_NOT_INITIALIZED ? ", as after a fork" : "");
  }
  api.DriverGetVersion(&api.version);
  if (api.version >= 1000 * kOldestMajor) return "";
  return concat("the driver is for CUDA ", api.version / 1000, "; update it to one for CUDA ",
                kOldestMajor, ", or use opencl");
}

Driver load_driver() {
  Driver api;
  api.process = getpid();
  void* library = open_library("libcuda.so.1");
  if (library == nullptr) return {{"libcuda.so.1 cannot be loaded; it comes with NVIDIA's driver"}};
  CLIFFLESS_DRIVER_FUNCTIONS(CLIFFLESS_LOAD)
  if (api.failure.empty()) api.failure = start(api);
  return api;
}

Nvrtc load_nvrtc() {
  Nvrtc api;
  void* library = find_library("nvrtc", "cuda_nvrtc", nvrtc_version);
  if (library == nullptr) return {{how_to_get("NVRTC")}};
  CLIFFLESS_NVRTC_FUNCTIONS(CLIFFLESS_LOAD)
  if (!api.failure.empty()) return api;
  // It loads this by name alone, which finds no wheel's copy.
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(api.Version), &found);
  api.version = nvrtc_version(library);
  open_library(fs::path(found.dli_fname)
                   .replace_filename("libnvrtc-builtins.so." + version_text(api.version)));
  return api;
}

Cublas load_cublas() {
  Cublas api;
  void* library = find_library("cublasLt", "cublas");
  if (library == nullptr) return {{how_to_get("cuBLASLt")}};
  CLIFFLESS_CUBLAS_FUNCTIONS(CLIFFLESS_LOAD)
  return api;
}

constinit Lazy<Driver> loaded_driver;
constinit Lazy<Nvrtc> loaded_nvrtc;
constinit Lazy<Cublas> loaded_cublas;

}  // namespace

const Driver& cu() { return loaded_driver.get(load_driver); }
const Nvrtc& nvrtc() { return loaded_nvrtc.get(load_nvrtc); }
const Cublas& cublas() { return loaded_cublas.get(load_cublas); }

int Nvrtc::architecture_for(int capability) const {
  int count = 0;
  GetNumSupportedArchs(&count);
  std::vector<int> known(count);
  GetSupportedArchs(known.data());
  int best = 0;
  for (const int each : known) best = each <= capability ? std::max(best, each) : best;
  return best;
}

std::string version_text(int version) { return concat(version / 1000, '.', version % 1000 / 10); }

std::string name_of(Status status) { return error_name(cu(), status); }

}  // namespace cliffless::gpu::cuda
