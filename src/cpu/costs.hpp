// The parts of the cost model that all operations share. Costs are cycles on a nominal core with
// two vector FMAs a cycle, 32 KB of L1 and 512 KB of L2; the constants were fitted on two Zen 3
// cores, for the least time lost by choosing among the timed candidates of about 1,100 drawn
// problems. Where AVX-512 is unlike that, the terms have weights.
#pragma once

#include <cmath>

#include "cpu/matrix.hpp"
#include "platform/topology.hpp"

namespace cliffless::cpu {

constexpr double to_double(Index x) { return static_cast<double>(x); }

/// Cycles a byte to read this much from where it is likely to be: 0 within L2.
double cycles_per_byte(Index bytes);
double cycles_per_byte(const Matrix& matrix, Index rows, Index cols);

/// Cycles to bring rows x cols of a matrix over that distance, if the time of `restart` bytes is
/// lost wherever a contiguous run starts.
double runs_cost(const Matrix& matrix, Index rows, Index cols, double per_byte, Index restart);
/// The same with what the hardware loses when left to itself.
double fetch_cost(const Matrix& matrix, Index rows, Index cols, double per_byte);

/// Software keeps fewer lines in flight than the hardware does in a long run.
inline constexpr double kPrefetchSlowdown = 1.25;
/// As `fetch_cost` when a micro-kernel prefetches it, which suffers less from short runs.
double prefetch_cost(const Matrix& matrix, Index rows, Index cols, double per_byte);

/// Two things that happen at once: the lesser hides unless it comes near the greater.
inline double overlapped(double a, double b) { return std::sqrt(a * a + b * b); }

/// Cores differ in speed, so at the end of a call some are idle for this share of the last task.
double idle_share(const Topology& cores, int threads);

/// Cycles for `count` tasks of `each`, when the last to end is a share `last` of one.
double spread(double count, double each, int threads, double last = 1);

/// A tile that cuts `size` into as many pieces as `tile` cut `old_size`: one more would leave a
/// thread idle. It is at most 2^24.
inline Index rescaled_tile(Index tile, Index old_size, Index size, Index unit) {
  if (old_size != size) tile = round_up(ceil_div(size, ceil_div(old_size, tile)), unit);
  return lesser(lesser(tile, round_up(size, unit)), 1 << 24);
}

}  // namespace cliffless::cpu
