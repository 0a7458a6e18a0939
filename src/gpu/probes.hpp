#pragma once

#include "gpu/device.hpp"
#include "gpu/program.hpp"

namespace cliffless::gpu {

/// A launch that runs at one of a device's limits.
class Probe {
 public:
  /// Its work is operations, two for each lane of a multiply-add.
  static Probe of_arithmetic(Device device, Index real_bytes);
  /// Its work is bytes, of a working set of about this size.
  static Probe of_memory(Device device, Index bytes, bool copies);

  double work() const { return work_; }
  /// Returns when it has ended.
  void run() const;

 private:
  Probe(Device device, Index real_bytes, Index chains, bool copies);

  std::unique_ptr<Stream> stream_;
  Index vector_bytes_;
  Program program_;
  Launch launch_;
  std::array<Handle, 2> memory_;
  double work_ = 0;
};

}  // namespace cliffless::gpu
