// CUDA's driver, with host memory for the devices'. It is as strict as the manual allows: work runs
// only when it is waited for, new memory holds NaNs and ends at an inaccessible page, and the rules
// of contexts and of capture are enforced.
#include "driver.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "core/arithmetic.hpp"
#include "threads.hpp"

namespace emulated {
namespace {

constexpr Status kInvalidValue = 1;
constexpr Status kInvalidImage = 200;
constexpr Status kInvalidContext = 201;
constexpr Status kNotReady = 600;
constexpr Status kLaunchTimeout = 702;
constexpr Status kCaptureUnsupported = 900;
constexpr Size kMemoryBytes = Size{8} << 30;

using Graph = std::vector<std::function<Status()>>;

struct Device;

struct Stream {
  const Device* device = nullptr;
  Graph waiting{};
  std::unique_ptr<Graph> recorded{};
};

/// Also its primary context.
struct Device {
  const char* name;
  int capability;
  int units;
  int megahertz;
  int gigabytes_a_second;
  /// One that is not has no pools, and takes only a few blocks in a launch.
  bool is_usual = true;
};

const Device kDevices[] = {{"Emulated H100", 90, 132, 1980, 3350},
                           {"Emulated Tesla T4", 75, 40, 1590, 320},
                           {"Emulated A100", 80, 108, 1410, 1555},
                           {"Emulated GTX 1650", 75, 14, 1665, 128, false},
                           {"Emulated GTX 1080 <b>\"{}\x1b[2J", 61, 20, 1733, 320}};

struct Function {
  const Device* device;
  /// Null for a real CUBIN, which cannot run.
  const Kernel* kernel;
};

/// Never destroyed, since the library frees memory at exit.
struct State {
  std::recursive_mutex mutex;
  /// A device's legacy stream has its address.
  std::map<const void*, Stream> streams;
  std::map<Address, std::shared_ptr<void>> allocations;
}& state = *new State;

thread_local std::vector<const Device*> contexts;
thread_local int capture_mode = 0;
thread_local int captures = 0;

/// For what needs a context.
template <class Work>
Status locked(Work work) {
  const std::lock_guard lock(state.mutex);
  return contexts.empty() ? kInvalidContext : work();
}

/// For what a thread must not do while it captures.
template <class Work>
Status unsafe(Work work) {
  return captures > 0 && capture_mode != CAPTURE_MODE_RELAXED ? kCaptureUnsupported : locked(work);
}

template <class Work>
Status on_stream(Object handle, Work work) {
  return locked([&]() -> Status {
    if (std::bit_cast<Address>(handle) <= 1) return work(state.streams[contexts.back()]);
    const auto found = state.streams.find(handle);
    return found != state.streams.end() && found->second.device == contexts.back()
               ? work(found->second)
               : ERROR_INVALID_HANDLE;
  });
}

Status run(const Graph& graph) {
  for (const auto& work : graph) {
    if (const Status status = work()) return status;
  }
  return 0;
}

Status allocate(Address* address, Size bytes) {
  if (bytes == 0) return kInvalidValue;
  if (bytes > kMemoryBytes) return ERROR_OUT_OF_MEMORY;
  const Size page = sysconf(_SC_PAGESIZE);
  const Size open = cliffless::round_up(bytes, page);
  auto* first = static_cast<char*>(mmap(nullptr, open + 2 * page, PROT_NONE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  mprotect(first + page, open, PROT_READ | PROT_WRITE);
  if (open <= 16 << 20) std::memset(first + page, -1, open);
  *address = std::bit_cast<Address>(first + page + open - cliffless::round_up(bytes, 256));
  state.allocations[*address] = {first, [=](void* all) { munmap(all, open + 2 * page); }};
  return 0;
}

int attribute_of(const Device& device, int attribute) {
  return std::map<int, int>{
      {MAX_THREADS_PER_BLOCK, 1024},
      {MAX_GRID_DIM_X, device.is_usual ? INT32_MAX : 7},
      {MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
      {CLOCK_RATE, device.megahertz * 1000},
      {MULTIPROCESSOR_COUNT, device.units},
      {MEMORY_CLOCK_RATE, device.gigabytes_a_second * 1000},
      {GLOBAL_MEMORY_BUS_WIDTH, 4000},
      {L2_CACHE_SIZE, 1 << 16},
      {COMPUTE_CAPABILITY_MAJOR, device.capability / 10},
      {COMPUTE_CAPABILITY_MINOR, device.capability % 10},
      {SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, device.capability >= 80 ? 2 : 32},
      {MEMORY_POOLS_SUPPORTED, device.is_usual}}
      .at(attribute);
}

template <class T>
Status give(T* to, std::type_identity_t<T> value) {
  *to = value;
  return 0;
}

}  // namespace

Status enqueue(Object handle, std::function<Status()> work) {
  return on_stream(handle, [&](Stream& stream) {
    (stream.recorded ? *stream.recorded : stream.waiting).push_back(std::move(work));
    return 0;
  });
}

extern "C" {

Status cuInit(unsigned /*flags*/) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && *visible == 0 ? ERROR_NO_DEVICE : 0;
}
Status cuDriverGetVersion(int* version) { return give(version, 13000); }

/// NVIDIA's NVRTC asks for these, for a cache of its own.
Status cuGetExportTable(const void** /*table*/, const void* /*name*/) { return kInvalidValue; }

Status cuGetErrorName(Status status, const char** name) {
  static const std::map<Status, const char*> kNames = {
      {ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
      {ERROR_INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE"},
      {kLaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT"}};
  return kNames.contains(status) ? give(name, kNames.at(status)) : kInvalidValue;
}

Status cuDeviceGetCount(int* count) { return give(count, std::size(kDevices)); }
Status cuDeviceGet(int* device, int index) { return give(device, index); }
Status cuDeviceTotalMem_v2(Size* bytes, int /*device*/) { return give(bytes, kMemoryBytes); }
Status cuDeviceGetName(char* name, int room, int device) {
  std::strncpy(name, kDevices[device].name, room);
  return 0;
}
Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  return give(value, attribute_of(kDevices[device], attribute));
}

Status cuDevicePrimaryCtxRetain(const Device** context, int device) {
  return give(context, kDevices + device);
}
Status cuCtxPushCurrent_v2(const Device* context) {
  contexts.push_back(context);
  return 0;
}
Status cuCtxPopCurrent_v2(const Device** context) {
  return locked([&] {
    *context = contexts.back();
    contexts.pop_back();
    return 0;
  });
}

Status cuMemAlloc_v2(Address* address, Size bytes) {
  return unsafe([&] { return allocate(address, bytes); });
}
Status cuMemFree_v2(Address address) {
  return unsafe([&] {
    for (auto& [handle, stream] : state.streams) run(std::exchange(stream.waiting, {}));
    return state.allocations.erase(address) == 1 ? 0 : kInvalidValue;
  });
}

Status cuMemPoolCreate(const Device** pool, const PoolProperties* properties) {
  return unsafe([&] { return give(pool, kDevices + properties->device); });
}
Status cuMemPoolSetAttribute(Object /*pool*/, int /*attribute*/, void* /*value*/) { return 0; }
Status cuMemAllocFromPoolAsync(Address* address, Size bytes, const Device* pool, Object handle) {
  return on_stream(handle, [&](Stream& /*stream*/) {
    return pool == contexts.back() && pool->is_usual ? allocate(address, bytes) : kInvalidValue;
  });
}
Status cuMemFreeAsync(Address address, Object stream) {
  return locked([&] {
    return enqueue(stream, [held = state.allocations.extract(address).mapped()] { return 0; });
  });
}

Status cuMemcpyHtoDAsync_v2(void* to, const void* from, Size bytes, Object stream) {
  return enqueue(stream, [=] { return std::memcpy(to, from, bytes), 0; });
}
Status cuMemcpyDtoHAsync_v2(void* to, const void* from, Size bytes, Object stream) {
  return enqueue(stream, [=] { return std::memmove(to, from, bytes), 0; });
}
Status cuMemsetD8Async(void* to, unsigned char value, Size bytes, Object stream) {
  return enqueue(stream, [=] { return std::memset(to, value, bytes), 0; });
}

Status cuModuleLoadData(Function** module, const Elf64_Ehdr* image) {
  return unsafe([&] {
    // The stand-in for NVRTC makes "PTX" by putting these before a library.
    if (std::memcmp(image, "// PTX \n", 8) == 0)
      image = reinterpret_cast<const Elf64_Ehdr*>(reinterpret_cast<const char*>(image) + 8);
    if (std::memcmp(image->e_ident, ELFMAG, SELFMAG) != 0) return kInvalidImage;
    if (image->e_machine == EM_CUDA) return give(module, new Function{contexts.back(), nullptr});
    // It stays open, so that no later one has its name.
    const int file = memfd_create("module", MFD_CLOEXEC);
    if (write(file, image, image->e_shoff + Size{image->e_shnum} * image->e_shentsize) < 0)
      return kInvalidImage;
    void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    if (library == nullptr) return kInvalidImage;
    return give(module,
                new Function{contexts.back(), static_cast<Kernel*>(dlsym(library, "kernel"))});
  });
}
Status cuModuleGetFunction(Function** function, Function* module, const char* /*name*/) {
  return give(function, module);
}

Status cuLaunchKernel(const Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                      unsigned threads, unsigned block_y, unsigned block_z, unsigned /*shared*/,
                      Object stream, void** arguments, void** /*extra*/) {
  if (contexts.empty() || function->device != contexts.back()) return ERROR_INVALID_HANDLE;
  if (blocks == 0 || std::cmp_greater(blocks, attribute_of(*function->device, MAX_GRID_DIM_X)) ||
      threads > 1024 || grid_y * grid_z * block_y * block_z != 1)
    return kInvalidValue;
  const Kernel* kernel = function->kernel;
  if (kernel == nullptr) return enqueue(stream, [] { return kInvalidImage; });
  if (std::cmp_not_equal(threads, kernel->threads) ||
      kernel->shared_end - kernel->shared_begin > 48 << 10)
    return kInvalidValue;
  std::array<std::array<std::uint64_t, 128>, kParameters> values{};
  for (std::size_t i = 0; i < values.size(); ++i)
    std::memcpy(&values[i], arguments[i], kernel->sizes[i]);
  return enqueue(stream, [=]() mutable {
    void* places[kParameters];
    for (int i = 0; i < kParameters; ++i) places[i] = &values[i];
    for (unsigned block = blocks; block-- > 0;) {
      if (!run_block(*kernel, places, block)) return kLaunchTimeout;
    }
    return 0;
  });
}

Status cuStreamCreate(Object* handle, unsigned /*flags*/) {
  return locked([&] {
    state.streams[*handle = new char].device = contexts.back();
    return 0;
  });
}
Status cuStreamSynchronize(Object handle) {
  return on_stream(handle, [](Stream& stream) {
    return stream.recorded ? kCaptureUnsupported : run(std::exchange(stream.waiting, {}));
  });
}
/// For the stand-in for PyTorch's streams.
Status cuStreamQuery(Object handle) {
  return on_stream(handle, [](Stream& stream) { return stream.waiting.empty() ? 0 : kNotReady; });
}
Status cuStreamDestroy_v2(Object handle) {
  return locked([&] {
    cuStreamSynchronize(handle);
    state.streams.erase(handle);
    delete static_cast<char*>(handle);
    return 0;
  });
}

Status cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return 0;
}
Status cuStreamBeginCapture_v2(Object handle, int /*mode*/) {
  return on_stream(handle, [](Stream& stream) {
    if (stream.device == nullptr) return kCaptureUnsupported;
    stream.recorded = std::make_unique<Graph>();
    ++captures;
    return 0;
  });
}
Status cuStreamEndCapture(Object handle, Graph** graph) {
  return on_stream(handle, [&](Stream& stream) {
    --captures;
    return give(graph, stream.recorded.release());
  });
}
Status cuGraphInstantiateWithFlags(Graph** ready, const Graph* graph,
                                   unsigned long long /*flags*/) {
  return give(ready, new Graph(*graph));
}
Status cuGraphLaunch(const Graph* ready, Object stream) {
  return enqueue(stream, [graph = *ready] { return run(graph); });
}
Status cuGraphDestroy(const Graph* graph) {
  delete graph;
  return 0;
}
Status cuGraphExecDestroy(const Graph* ready) { return cuGraphDestroy(ready); }
}

}  // namespace emulated
