#include "measure/memory_probe.hpp"

#include <cmath>
#include <cstring>

#include "cpu/elements/routines.hpp"
#include "cpu/targets.hpp"
#include "measure/timing.hpp"
#include "platform/parallel.hpp"

namespace cliffless {
namespace {

/// What the probes write where they do not copy. Some CPUs never write back zeros over zeros.
constexpr int kProbeFill = 0x3C;
/// Bytes beside which the start of a task hardly counts.
constexpr Index kTaskBytes = 1 << 20;
/// About what a thread moves in one run, if that is not one pass.
constexpr Index kRunShare = 8 << 20;

template <class Byte>
std::span<Byte> slice_of(std::span<Byte> bytes, Index index, Index count) {
  const Index blocks = std::ssize(bytes) / kProbeBlock;
  const Index begin = blocks * index / count;
  return bytes.subspan(begin * kProbeBlock, (blocks * (index + 1) / count - begin) * kProbeBlock);
}

void read_all(std::span<const std::byte> bytes) {
  if (!bytes.empty())
    cpu::best_target().probe_read(reinterpret_cast<const float*>(bytes.data()), std::ssize(bytes));
}

void copy_to(std::span<std::byte> to, const std::byte* from, Stores stores) {
  if (to.empty()) return;
  if (stores == Stores::libc) {
    std::memcpy(to.data(), from, to.size());
    return;
  }
  constexpr int kF32 = float_index(DType::f32);
  const Index count = std::ssize(to) / Index{sizeof(float)};
  cpu::best_target().elements->convert[kF32][kF32]({from, count}, 1, count, {to.data(), count},
                                                   {false, stores == Stores::non_temporal});
}

void fill_all(std::span<std::byte> to, Stores stores) {
  if (to.empty()) return;
  if (stores == Stores::libc) {
    std::memset(to.data(), kProbeFill, to.size());
    return;
  }
  constexpr Index kInL1 = 8 << 10;
  alignas(kCacheLine) static constexpr auto kFill = [] {
    std::array<std::byte, kInL1> bytes{};
    bytes.fill(std::byte{kProbeFill});
    return bytes;
  }();
  for (Index at = 0; at < std::ssize(to); at += kInL1)
    copy_to(to.subspan(at, lesser(kInL1, std::ssize(to) - at)), kFill.data(), stores);
}

}  // namespace

Regions slice_of(const Regions& regions, Index index, Index count) {
  Regions slice{.written = slice_of(regions.written, index, count)};
  for (std::size_t i = 0; i < slice.read.size(); ++i)
    slice.read[i] = slice_of(regions.read[i], index, count);
  if (regions.in_place()) {
    slice.written = {regions.written.data() + (slice.read[0].data() - regions.read[0].data()),
                     std::min(slice.written.size(), slice.read[0].size())};
  }
  return slice;
}

Regions regions_in(std::span<std::byte> memory, const Traffic& mix, bool in_place) {
  const double blocks_a_byte = static_cast<double>(memory.size()) / kProbeBlock /
                               static_cast<double>(in_place ? mix.read[0] : mix.total());
  const Index written =
      static_cast<Index>(static_cast<double>(mix.written) * blocks_a_byte) * kProbeBlock;
  return {{memory.subspan(in_place ? 0 : written), {}}, memory.first(written)};
}

void move_bytes(const Regions& regions, Stores stores) {
  auto [read, written] = slice_of(regions, 0, 1);
  // memcpy may not copy onto its source.
  if (regions.in_place() && stores == Stores::libc) stores = Stores::vectors;
  // Loads and stores overlap only in a copy, so as much as can be is copied.
  for (const std::span<const std::byte> from : read) {
    const std::size_t copied = std::min(from.size(), written.size());
    copy_to(written.first(copied), from.data(), stores);
    read_all(from.subspan(copied));
    written = written.subspan(copied);
  }
  fill_all(written, stores);
  if (stores == Stores::non_temporal) cpu::best_target().elements->fence();
}

double memory_rate(FunctionRef<Regions()> next, int threads) {
  const Traffic traffic = slice_of(next(), 0, 1).traffic();
  const Index share = ceil_div(traffic.total(), threads);
  // A small share is passed over many times, so that starting the threads does not count. A large
  // one is cut up, so that a fast core can help a slow one.
  const Index passes = share < kTaskBytes ? kRunShare / share : 1;
  const Index tasks = threads * greater(share / kTaskBytes, 1);
  double seconds = INFINITY;
  // Non-temporal stores go first, since they leave the output in no cache.
  for (const Stores stores : {Stores::non_temporal, Stores::vectors, Stores::libc}) {
    if (stores == Stores::non_temporal && !cpu::best_target().elements->non_temporal) continue;
    if (stores != Stores::libc && traffic.written < traffic.total() / 64) continue;
    const auto run = [&] {
      const Regions regions = next();
      parallel_stretches({}, tasks, threads, [&](Index task) {
        const Regions slice = slice_of(regions, task, tasks);
        for (Index pass = 0; pass < passes; ++pass) move_bytes(slice, stores);
      });
    };
    seconds = std::min(seconds, sample(run));
  }
  return static_cast<double>(traffic.total() * passes) / seconds;
}

ProbeMemory::ProbeMemory(Index bytes, int threads) : buffer_(bytes) {
  const std::span all(buffer_.data(), static_cast<std::size_t>(bytes));
  parallel_for({}, threads, threads,
               [&](Index task) { fill_all(slice_of(all, task, threads), Stores::libc); });
}

std::span<std::byte> ProbeMemory::next_window(int threads) {
  const Index windows = greater(size() / (2 * kRunShare * threads), 1);
  return slice_of(std::span(buffer_.data(), static_cast<std::size_t>(size())), runs_++ % windows,
                  windows);
}

}  // namespace cliffless
