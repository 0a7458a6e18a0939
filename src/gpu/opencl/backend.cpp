#include "gpu/opencl/backend.hpp"

#include <list>

#include "gpu/opencl/stream.hpp"

namespace cliffless::gpu::opencl {
namespace {

/// Programs keep their context alive, so those of the contexts used longest ago are dropped.
constexpr std::size_t kKeptContexts = 8;

template <class Function, class... Subject>
std::vector<Object> list_of(Function function, Subject... subject) {
  Count count = 0;
  if (function(subject..., 0, nullptr, &count) != 0) return {};
  std::vector<Object> objects(count);
  if (function(subject..., count, objects.data(), nullptr) != 0) return {};
  return objects;
}

DeviceInfo describe(Object platform, Object device) {
  const auto text = [&](Count what) { return ask_text(cl().GetDeviceInfo, device, what); };
  const auto count = [&](Count what) -> Index {
    return ask<Count>(cl().GetDeviceInfo, device, what);
  };
  const auto large = [&](Count what) { return ask<Index>(cl().GetDeviceInfo, device, what); };
  DeviceInfo info;
  info.is_cpu = (large(DEVICE_TYPE) & (DEVICE_TYPE_CPU | DEVICE_TYPE_GPU)) == DEVICE_TYPE_CPU;
  // A vendor's CPUs and GPUs have nothing in common for a tuning to carry over.
  info.name = {text(DEVICE_NAME), text(DEVICE_VERSION),
               text(DEVICE_VENDOR) + (info.is_cpu ? " CPU" : " GPU")};
  info.driver = concat(text(DRIVER_VERSION), ", ",
                       ask_text(cl().GetPlatformInfo, platform, PLATFORM_VERSION));
  info.has_f64 = text(DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos;
  info.units = greater(count(DEVICE_MAX_COMPUTE_UNITS), 1);
  info.vector_bytes = 4 * greater(count(DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 1);
  info.group_threads = large(DEVICE_MAX_WORK_GROUP_SIZE);
  const auto sides = ask_all<Index>(cl().GetDeviceInfo, device, DEVICE_MAX_WORK_ITEM_SIZES);
  if (!sides.empty()) info.group_threads = lesser(info.group_threads, sides[0]);
  info.local_bytes = large(DEVICE_LOCAL_MEM_SIZE);
  info.memory_bytes = large(DEVICE_GLOBAL_MEM_SIZE);
  info.largest_allocation = large(DEVICE_MAX_MEM_ALLOC_SIZE);
  info.cache_bytes = large(DEVICE_GLOBAL_MEM_CACHE_SIZE);
  return info;
}

/// Its version reads "OpenCL MAJOR.MINOR ...".
bool is_usable(Object device) {
  const std::string version = ask_text(cl().GetDeviceInfo, device, DEVICE_VERSION);
  return ask<Count>(cl().GetDeviceInfo, device, DEVICE_AVAILABLE) != 0 &&
         ask<Count>(cl().GetDeviceInfo, device, DEVICE_COMPILER_AVAILABLE) != 0 &&
         !version.starts_with("OpenCL 1.0") && !version.starts_with("OpenCL 1.1");
}

class OpenCl final : public Backend {
 public:
  OpenCl() {
    if (absence_ = cl().failure; !absence_.empty()) return;
    const std::vector<Object> platforms = list_of(cl().GetPlatformIDs);
    for (const bool cpus : {false, true}) {
      for (Object platform : platforms) {
        for (Object device : list_of(cl().GetDeviceIDs, platform, Flags{DEVICE_TYPE_ALL})) {
          DeviceInfo info = describe(platform, device);
          if (info.is_cpu != cpus || !is_usable(device)) continue;
          info.id = {Device::Kind::opencl, static_cast<int>(devices_.size())};
          infos_.push_back(info);
          devices_.push_back(device);
        }
      }
    }
    own_queues_.resize(devices_.size());
    if (!devices_.empty()) return;
    absence_ = platforms.empty() ? "no driver is installed; get your GPU's, or pocl-opencl-icd"
                                 : "no device has OpenCL 1.2 with a compiler";
  }

  std::string absence() const override { return absence_; }
  std::span<const DeviceInfo> devices() const override { return infos_; }

  std::unique_ptr<Stream> open(int index, const Queue& given) const override {
    const std::lock_guard lock(mutex_);
    Queue queue = given;
    if (queue.handle == nullptr) queue.handle = own_queue(index);
    auto* context = ask<Object>(cl().GetCommandQueueInfo, queue.handle, QUEUE_CONTEXT);
    auto* device = ask<Object>(cl().GetCommandQueueInfo, queue.handle, QUEUE_DEVICE);
    const DeviceInfo& info = info_for(device);
    const auto known = std::ranges::find_if(
        recent_, [&](const auto& programs) { return programs->are_for(context, device); });
    known != recent_.end() ? recent_.splice(recent_.begin(), recent_, known)
                           : recent_.push_front(std::make_shared<Programs>(context, device, info));
    if (recent_.size() > kKeptContexts) recent_.pop_back();
    return make_stream(info, recent_.front(), queue);
  }

  std::optional<Region> region_of(const void* handle) const override {
    Object memory = const_cast<void*>(handle);
    if (ask<Count>(cl().GetMemObjectInfo, memory, MEM_TYPE) != MEM_OBJECT_BUFFER)
      return std::nullopt;
    auto* whole = ask<Object>(cl().GetMemObjectInfo, memory, MEM_ASSOCIATED_MEMOBJECT);
    return Region{ask<Object>(cl().GetMemObjectInfo, memory, MEM_CONTEXT),
                  whole != nullptr ? whole : memory,
                  ask<Index>(cl().GetMemObjectInfo, memory, MEM_OFFSET),
                  ask<Index>(cl().GetMemObjectInfo, memory, MEM_SIZE)};
  }

 private:
  /// A part of a device counts as the whole.
  const DeviceInfo& info_for(Object device) const {
    for (; device != nullptr;
         device = ask<Object>(cl().GetDeviceInfo, device, DEVICE_PARENT_DEVICE)) {
      const auto place = std::ranges::find(devices_, device);
      if (place != devices_.end()) return infos_[place - devices_.begin()];
    }
    refuse("the queue is not a cl_command_queue on a device with OpenCL 1.2");
  }

  /// In a context of its own; both are kept for good.
  Object own_queue(int index) const {
    if (own_queues_[index] != nullptr) return own_queues_[index];
    Status status = 0;
    Object context = cl().CreateContext(nullptr, 1, &devices_[index], nullptr, nullptr, &status);
    check(status, infos_[index], "make a context");
    own_queues_[index] = cl().CreateCommandQueue(context, devices_[index], 0, &status);
    if (status != 0) cl().ReleaseContext(context);
    check(status, infos_[index], "make a queue");
    return own_queues_[index];
  }

  std::string absence_;
  std::vector<Object> devices_;
  std::vector<DeviceInfo> infos_;
  mutable std::mutex mutex_;
  mutable std::vector<Object> own_queues_;
  mutable std::list<std::shared_ptr<Programs>> recent_;
};

class Forked final : public Backend {
  std::string absence() const override {
    return "this process was forked after OpenCL had been loaded; start it afresh, as "
           "multiprocessing's 'spawn' does";
  }
  std::span<const DeviceInfo> devices() const override { return {}; }
  std::unique_ptr<Stream> open(int /*index*/, const Queue& /*queue*/) const override {
    throw DeviceError(absence());
  }
  std::optional<Region> region_of(const void* /*memory*/) const override {
    throw DeviceError(absence());
  }
};

}  // namespace

const Backend& backend() {
  if (!cl().failure.empty() || getpid() == cl().process) {
    // Drivers differ on two threads listing devices at once, so this takes a lock.
    static const OpenCl* const opencl = new OpenCl();
    return *opencl;
  }
  static constinit const Forked forked;
  return forked;
}

}  // namespace cliffless::gpu::opencl
