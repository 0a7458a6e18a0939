// What kernels and calls know of a device. Each back end implements `Backend` and `Stream`.
// Failures throw DeviceError, naming the device and the cause.
#pragma once

#include <cliffless/device.hpp>
#include <cliffless/options.hpp>
#include <memory>
#include <optional>

#include "core/arithmetic.hpp"
#include "platform/cpu_info.hpp"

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
  Index bytes;
};

struct Program;
struct Launch;

/// The commands of one call, on one queue. They run in order, after the events that it was given.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual const DeviceInfo& device() const = 0;
  virtual const void* context() const = 0;
  virtual Home home() const = 0;

  /// With a copy of `initial`, unless that is null.
  virtual Handle allocate(Index bytes, const void* initial) = 0;
  /// These two wait.
  virtual void write(const void* memory, Index offset, std::span<const std::byte> from) = 0;
  virtual void read(const void* memory, Index offset, std::span<std::byte> to) = 0;

  /// Builds the program, unless this process or the cache folder has it.
  virtual void launch(const Program& program, const Launch& launch) = 0;

  /// Returns when everything in the queue has run.
  virtual void wait() = 0;
  /// Ends the call, and gives the caller the event that it asked for.
  virtual void finish() = 0;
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
};

inline constexpr std::array kKinds = {Device::Kind::opencl, Device::Kind::cuda};

/// Why this process has no device of the kind; empty if it has. It loads the driver.
std::string absence_of(Device::Kind kind);

/// These throw if there is no such device.
const Backend& backend(Device::Kind kind);
const DeviceInfo& info_of(Device device);
std::unique_ptr<Stream> open_stream(Device device, const Queue& queue = {});

}  // namespace cliffless::gpu
