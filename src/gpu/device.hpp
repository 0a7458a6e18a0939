// What kernels and calls know of a device. Each back end implements `Backend` and `Stream`.
// Failures throw DeviceError, naming the device and the cause.
#pragma once

#include <cliffless/device.hpp>
#include <cliffless/options.hpp>
#include <functional>
#include <memory>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/function_ref.hpp"
#include "platform/cpu_info.hpp"
#include "platform/pooled.hpp"

namespace cliffless::gpu {

struct DeviceInfo {
  Device id;
  DeviceName name;
  /// With all that tells one of its compilers from another.
  std::string driver;
  bool is_cpu = false;
  bool has_f64 = false;
  /// Cores, or multiprocessors.
  Index units = 1;
  /// Of a register, as one thread sees it.
  Index vector_bytes = 4;
  /// The most threads in a group, and the memory that they share.
  Index group_threads = 1;
  Index local_bytes = 0;
  Index memory_bytes = 0;
  Index largest_allocation = 0;
  Index cache_bytes = 0;
  /// The multiply-adds of a GPU's multiprocessor in a cycle.
  Index f32_lanes = 64;
  Index f64_lanes = 64;

  struct Cuda {
    /// As in sm_90.
    Index capability = 0;
    /// The multiply-adds of a multiprocessor's tensor cores in a cycle, or 0 if it has none.
    Index tensor_lanes = 0;
    /// From memory to the whole device.
    double bytes_per_cycle = 1;
    /// Why cuBLASLt cannot be used, or null. It loads that.
    const char* (*library_absence)() = nullptr;
  } cuda{};
  /// Why it cannot be used, though it keeps its number.
  std::string unusable{};

  bool is_cuda() const { return id.kind == Device::Kind::cuda; }
  /// "opencl:0 (its name)".
  std::string title() const;
};

/// A driver's object, released with the last copy. Work that is in a queue keeps its own hold.
using Handle = std::shared_ptr<void>;

/// A queue that is kept, for memory that was made in its context.
struct Home {
  Device device;
  Handle queue;
};

/// Where a buffer lies.
struct Region {
  const void* context;
  const void* allocation;
  Index first;
  /// A bare pointer does not tell.
  std::optional<Index> bytes;
};

/// A program's groups are too large for the device, though within its general limit. Nothing has
/// been launched.
class GroupTooLarge : public DeviceError {
 public:
  GroupTooLarge(const std::string& message, Index most_threads)
      : DeviceError(message), most(most_threads) {}

  Index most;
};

struct Program;
struct Launch;

/// The commands of one call, on one queue. They run in order, after the events that it was given.
class Stream : public Pooled {
 public:
  virtual ~Stream() = default;

  virtual const DeviceInfo& device() const = 0;
  virtual const void* context() const = 0;
  virtual Home home() const = 0;

  /// With a copy of `initial`, unless that is null.
  virtual Handle allocate(Index bytes, const void* initial) = 0;
  /// Calls `use` with memory that lasts until the work that it puts in the queue has run.
  virtual void with_workspace(Index bytes, FunctionRef<void(void* memory)> use) = 0;
  /// These two wait.
  virtual void write(const void* memory, Index offset, std::span<const std::byte> from) = 0;
  virtual void read(const void* memory, Index offset, std::span<std::byte> to) = 0;

  /// Builds the program, unless this process or the cache folder has it.
  virtual void launch(const Program& program, const Launch& launch) = 0;

  /// Returns when everything in the queue has run.
  virtual void wait() = 0;
  /// Ends the call, and gives the caller the event that it asked for.
  virtual void finish() = 0;

  /// If a plan could not run: what ran in its place, and why.
  std::string fallback;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Why there are no devices, if there are none.
  virtual std::string absence() const = 0;
  virtual std::span<const DeviceInfo> devices() const = 0;

  /// On the queue, or if it has no handle on the library's own for that device.
  virtual std::unique_ptr<Stream> open(int device, const Queue& queue) const = 0;
  /// Nothing if it is not a buffer.
  virtual std::optional<Region> region_of(const void* memory) const = 0;

  /// Records the calls that `work` makes on the queue that it is given. Returns what runs them all
  /// and waits, or nothing if the back end cannot record.
  virtual std::function<void()> record(int /*device*/,
                                       FunctionRef<void(const Queue&)> /*work*/) const {
    return nullptr;
  }
};

inline constexpr std::array kKinds = {Device::Kind::opencl, Device::Kind::cuda};

/// Why this process has no device of the kind; empty if it has. It loads the driver.
std::string absence_of(Device::Kind kind);

/// These throw if there is no such device, or if it is unusable.
const Backend& backend(Device::Kind kind);
const DeviceInfo& info_of(Device device);
std::unique_ptr<Stream> open_stream(Device device, const Queue& queue = {});

}  // namespace cliffless::gpu
