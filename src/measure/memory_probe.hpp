// How fast the CPU moves bytes when it has nothing to compute.
#pragma once

#include "core/function_ref.hpp"
#include "measure/traffic.hpp"
#include "platform/buffer.hpp"

namespace cliffless {

/// The probes move whole blocks of this many bytes, and leave out the rest of a region.
inline constexpr Index kProbeBlock = 256;

/// Which is fastest depends on the CPU, and on the cache that holds the regions.
enum class Stores { non_temporal, vectors, libc };

/// Reads each byte of `read` and writes each of `written`, once, on this thread. In place, the
/// bytes keep their values.
void move_bytes(const Regions& regions, Stores stores);

/// One of `count` parts that share no byte, each with the mix of the whole.
Regions slice_of(const Regions& regions, Index index, Index count);

/// Regions that fill `memory`, in the proportions of `mix`.
Regions regions_in(std::span<std::byte> memory, const Traffic& mix, bool in_place);

/// Bytes read and written a second, by the fastest kind of stores, from a few milliseconds of
/// passes. `next` gives the regions for each run, which all have the same sizes.
double memory_rate(FunctionRef<Regions()> next, int threads);

/// A working set for probes that cannot run on a problem's own operands.
class ProbeMemory {
 public:
  /// `threads` touch its pages first.
  ProbeMemory(Index bytes, int threads);

  Index size() const { return buffer_.size(); }

  /// All of a small working set, or the next part of a large one. So a run is short, and still
  /// finds its bytes as far away as a whole pass would.
  std::span<std::byte> next_window(int threads);

 private:
  Buffer buffer_;
  Index runs_ = 0;
};

}  // namespace cliffless
