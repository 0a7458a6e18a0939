// The bytes that a problem moves.
#pragma once

#include <span>

#include "core/problem.hpp"

namespace cliffless {

/// The bytes of each operand that a problem must read or write at least once.
struct Traffic {
  /// Of A and B.
  std::array<Index, 2> read{};
  Index written = 0;

  Index total() const { return read[0] + read[1] + written; }
};

Traffic traffic_of(const Problem& problem);
inline Index least_traffic(const Problem& problem) { return traffic_of(problem).total(); }

/// Where such bytes lie in the host's memory. In place, `written` is the start of `read[0]`.
struct Regions {
  std::array<std::span<const std::byte>, 2> read{};
  std::span<std::byte> written{};

  Traffic traffic() const {
    return {{std::ssize(read[0]), std::ssize(read[1])}, std::ssize(written)};
  }
  bool in_place() const { return !written.empty() && written.data() == read[0].data(); }
};

/// Bytes that will not stay in any cache between uses.
Index beyond_cache_bytes(Device device = {});

}  // namespace cliffless
