#include "gpu/probes.hpp"

#include "gpu/launch.hpp"

namespace cliffless::gpu {

Probe::Probe(Device device, Index real_bytes, Index chains, bool copies)
    : stream_(open_stream(device)),
      vector_bytes_(stream_->device().is_cpu
                        ? greater(halved_to(64, stream_->device().vector_bytes), 8)
                        : 16),
      program_{"probe",
               R"(#include "probe.cl")",
               {{{"WIDE", real_bytes == 8},
                 {"PARTS", 1},
                 {"W", vector_bytes_ / real_bytes},
                 {"CHAINS", chains},
                 {"COPIES", copies}}},
               stream_->device().is_cpu ? 1 : halved_to(256, stream_->device().group_threads)} {}

Probe Probe::of_arithmetic(Device device, Index real_bytes) {
  const DeviceInfo& info = info_of(device);
  const Index chains = info.is_cpu ? 12 : 4;
  Probe probe(device, real_bytes, chains, false);
  probe.launch_.groups = info.units * (info.is_cpu ? 2 : 16);
  probe.launch_.call.k = info.is_cpu ? 1 << 19 : 1 << 12;
  probe.launch_.call.alpha[0] = bits_of(0.5, real_bytes);
  probe.work_ = steps_of(2 * chains * probe.vector_bytes_ / real_bytes * probe.launch_.call.k *
                         probe.program_.threads * probe.launch_.groups);
  return probe;
}

Probe Probe::of_memory(Device device, Index bytes, bool copies) {
  Probe probe(device, 4, 0, copies);
  Launch& launch = probe.launch_;
  const Index each = copies ? bytes / 2 : bytes;
  const Index round = probe.program_.threads * probe.vector_bytes_;
  const DeviceInfo& info = info_of(device);
  launch.call.k = info.is_cpu ? round_up(each / round / (2 * info.units) + 1, 4) : 8;
  launch.groups = greater(each / (round * launch.call.k), 1);
  const std::vector<std::byte> zeros(launch.groups * launch.call.k * round);
  for (const int i : {0, 1}) {
    if (i == 0 || copies)
      probe.memory_[i] = probe.stream_->allocate(std::ssize(zeros), zeros.data());
  }
  launch.memory = {probe.memory_[0].get(), nullptr, probe.memory_[1].get(), nullptr};
  probe.work_ = steps_of(std::ssize(zeros) * (copies ? 2 : 1));
  return probe;
}

void Probe::run() const {
  stream_->launch(program_, launch_);
  stream_->wait();
}

}  // namespace cliffless::gpu
