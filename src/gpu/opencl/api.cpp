#include "gpu/opencl/api.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "core/lazy.hpp"
#include "core/text.hpp"

namespace cliffless::gpu::opencl {
namespace {

Api load() {
  Api api;
  api.process = getpid();
  // A host's own copy comes first, since its handles are what we will be given.
  void* library = dlsym(RTLD_DEFAULT, "clGetPlatformIDs") != nullptr
                      ? RTLD_DEFAULT
                      : dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr && dlsym(RTLD_DEFAULT, "clGetPlatformIDs") == nullptr) {
    api.failure =
        "libOpenCL.so.1 cannot be loaded; install it (ocl-icd-libopencl1) and your device's driver";
    return api;
  }
#define CLIFFLESS_LOAD(name, ...)                                              \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, "cl" #name)); \
  if (api.name == nullptr) api.failure = "libOpenCL.so.1 lacks OpenCL 1.2's cl" #name;
  CLIFFLESS_OPENCL_FUNCTIONS(CLIFFLESS_LOAD)
#undef CLIFFLESS_LOAD
  return api;
}

constinit Lazy<Api> loaded;

}  // namespace

const Api& cl() { return loaded.get(load); }

std::string name_of(Status status) {
#define CLIFFLESS_NAME(name, value) \
  if (status == (value)) return "CL_" #name;
  CLIFFLESS_OPENCL_ERRORS(CLIFFLESS_NAME)
#undef CLIFFLESS_NAME
  return concat("OpenCL error ", status);
}

}  // namespace cliffless::gpu::opencl
