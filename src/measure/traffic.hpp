// The bytes that a problem moves.
#pragma once

#include <span>

#include "core/problem.hpp"

namespace cliffless {

inline Index least_traffic(const Problem& problem) { return problem.traffic().total(); }

/// Where the bytes of a Traffic lie in the host's memory. In place, `written` is the start of
/// `read[0]`.
struct Regions {
  std::array<std::span<const std::byte>, kMostInputs> read{};
  std::span<std::byte> written{};

  Traffic traffic() const {
    Traffic bytes{.written = std::ssize(written)};
    std::ranges::transform(read, bytes.read.begin(), std::ranges::ssize);
    return bytes;
  }
  bool in_place() const { return !written.empty() && written.data() == read[0].data(); }
};

/// Bytes that will not stay in any cache between uses.
Index beyond_cache_bytes(Device device = {});

}  // namespace cliffless
