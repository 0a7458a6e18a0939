// The parts of the cost model that all operations share. Costs are in a CpuModel's cycles.
#pragma once

#include <cmath>

#include "cpu/matrix.hpp"
#include "cpu/model.hpp"
#include "platform/topology.hpp"

namespace cliffless::cpu {

constexpr double to_double(Index x) { return static_cast<double>(x); }
inline constexpr double kMebibyte = 1 << 20;

/// Cycles a byte to read this much from where it is likely to be: 0 within L2.
double cycles_per_byte(const CpuModel& model, Index bytes);

/// Cycles to bring rows x cols of a matrix over that distance, if the time of `restart` bytes is
/// lost wherever a contiguous run starts.
double runs_cost(const Matrix& matrix, Index rows, Index cols, double per_byte, double restart);

/// Two things that happen at once: the lesser hides unless it comes near the greater.
inline double overlapped(double a, double b) { return std::sqrt(a * a + b * b); }

/// At the end of a call, some cores are idle for this share of the last task.
double idle_share(const CpuModel& model, const Topology& cores, int threads);

/// Cycles for `count` tasks of `each`, when the last to end is a share `last` of one.
double spread(const CpuModel& model, double count, double each, int threads, double last = 1);

/// A tile that cuts `size` into as many pieces as `tile` cut `old_size`: one more would leave a
/// thread idle. It is at most 2^24.
inline Index rescaled_tile(Index tile, Index old_size, Index size, Index unit) {
  if (old_size != size) tile = round_up(ceil_div(size, ceil_div(old_size, tile)), unit);
  return lesser(lesser(tile, round_up(size, unit)), 1 << 24);
}

}  // namespace cliffless::cpu
