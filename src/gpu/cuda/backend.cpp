#include "gpu/cuda/backend.hpp"

#include <unistd.h>

#include "gpu/cuda/stream.hpp"

namespace cliffless::gpu::cuda {
namespace {

constexpr Index kOldestCapability = 75;

/// With sums in f32.
Index tensor_lanes_of(Index capability, std::string_view name) {
  // Of the Turing cards, the GTX, MX and Quadro T ones have no tensor cores.
  if (capability == 75) {
    const auto has = [&](const char* part) { return name.find(part) != std::string_view::npos; };
    return has("RTX") || has("Tesla T") || name.ends_with(" T4") || has(" T4G") ? 512 : 0;
  }
  return capability == 80 ? 1024 : capability == 90 ? 2048 : capability / 10 == 10 ? 4096 : 512;
}

DeviceInfo describe(int index, int device) {
  const auto ask = [&](int attribute) -> Index { return attribute_of(device, attribute); };
  const Index capability = 10 * ask(COMPUTE_CAPABILITY_MAJOR) + ask(COMPUTE_CAPABILITY_MINOR);
  std::array<char, 256> name{};
  cu().DeviceGetName(name.data(), name.size() - 1, device);
  Size memory = 0;
  cu().DeviceTotalMem(&memory, device);

  DeviceInfo info;
  info.id = {Device::Kind::cuda, index};
  info.name = {name.data(), concat("sm_", capability), "NVIDIA"};
  info.driver =
      concat("CUDA ", version_text(cu().version), ", NVRTC ", version_text(nvrtc().version));
  info.has_f64 = true;
  info.units = ask(MULTIPROCESSOR_COUNT);
  info.group_threads = ask(MAX_THREADS_PER_BLOCK);
  info.local_bytes = ask(MAX_SHARED_MEMORY_PER_BLOCK);
  info.memory_bytes = info.largest_allocation = static_cast<Index>(memory);
  info.cache_bytes = ask(L2_CACHE_SIZE);
  info.f32_lanes = capability <= 80 ? 64 : 128;
  info.f64_lanes =
      greater(info.f32_lanes / greater(ask(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO), 2), 1);
  // Memory moves twice in each of its cycles. Some devices do not say how fast those are.
  const Index bits = ask(MEMORY_CLOCK_RATE) * ask(GLOBAL_MEMORY_BUS_WIDTH);
  const Index bytes = bits > 0 ? ceil_div(bits, 4 * greater(ask(CLOCK_RATE), 1)) : 5 * info.units;
  info.cuda = {capability, tensor_lanes_of(capability, info.name.model), static_cast<double>(bytes),
               [] { return cublas().failure.empty() ? nullptr : cublas().failure.c_str(); }};
  if (capability < kOldestCapability) {
    info.unusable = concat("is sm_", capability, ", and the CUDA back end needs sm_",
                           kOldestCapability, " or later; use opencl");
  } else if (nvrtc().architecture_for(static_cast<int>(capability)) < kOldestCapability) {
    info.unusable =
        concat("is sm_", capability, ", for which NVRTC ", version_text(nvrtc().version),
               " cannot compile; name another in CLIFFLESS_CUDA_PATH");
  }
  return info;
}

class Cuda final : public Backend {
 public:
  Cuda() {
    absence_ = !cu().failure.empty() ? cu().failure : nvrtc().failure;
    int count = 0;
    if (absence_.empty()) cu().DeviceGetCount(&count);
    for (int index = 0; index < count; ++index) {
      cu().DeviceGet(&devices_.emplace_back(), index);
      infos_.push_back(describe(index, devices_.back()));
    }
    contexts_.resize(count);
  }

  std::string absence() const override {
    if (!absence_.empty() || getpid() == cu().process) return absence_;
    return "this process was forked after CUDA had been loaded; start it afresh, as "
           "multiprocessing's 'spawn' does";
  }
  std::span<const DeviceInfo> devices() const override { return infos_; }

  std::unique_ptr<Stream> open(int index, const Queue& queue) const override {
    if (queue.event != nullptr || !queue.wait_for.empty())
      refuse("a CUDA stream takes no events; wait for them and record them on the stream itself");
    return std::make_unique<CudaStream>(context(index), queue.handle, queue.allocator);
  }

  std::optional<Region> region_of(const void* memory) const override {
    return Region{nullptr, nullptr, std::bit_cast<Index>(memory), std::nullopt};
  }

  std::function<void()> record(int index, FunctionRef<void(const Queue&)> work) const override {
    Context& primary = context(index);
    const DeviceInfo& info = primary.info();
    const Context::Current current(primary);
    Object made = nullptr;
    check(cu().StreamCreate(&made, STREAM_NON_BLOCKING), info, "make a stream");
    const Handle stream = primary.own(made, cu().StreamDestroy);
    check(cu().StreamBeginCapture(stream.get(), CAPTURE_MODE_THREAD_LOCAL), info, "record a graph");
    try {
      work({Device::Kind::cuda, stream.get()});
    } catch (...) {
      if (cu().StreamEndCapture(stream.get(), &made) == 0) cu().GraphDestroy(made);
      throw;
    }
    check(cu().StreamEndCapture(stream.get(), &made), info, "record a graph");
    const Handle graph = primary.own(made, cu().GraphDestroy);
    check(cu().GraphInstantiate(&made, graph.get(), 0), info, "prepare a graph");
    return [&primary, ready = primary.own(made, cu().GraphExecDestroy)] {
      const Context::Current again(primary);
      check(cu().GraphLaunch(ready.get(), nullptr), primary.info(), "launch a graph");
      CudaStream(primary, nullptr).wait();
    };
  }

 private:
  /// A context takes hundreds of megabytes, so only the devices that are used get one.
  Context& context(int index) const {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Context>& context = contexts_[index];
    if (!context) context = std::make_unique<Context>(infos_[index], devices_[index]);
    return *context;
  }

  std::string absence_;
  std::vector<int> devices_;
  std::vector<DeviceInfo> infos_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Context>> contexts_;
};

}  // namespace

const Backend& backend() {
  static const Cuda* const cuda = new Cuda();
  return *cuda;
}

}  // namespace cliffless::gpu::cuda
