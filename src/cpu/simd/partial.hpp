// Fewer than 16 bytes to and from a pair of words, for instruction sets without masks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/scalar.hpp"

namespace cliffless::cpu {

struct Words {
  std::uint64_t low;
  std::uint64_t high;
};

/// `bytes` is even, from 2 to 16. The rest is cleared.
CLIFFLESS_INLINE Words read_partial(const void* from, int bytes) {
  const auto* p = static_cast<const std::byte*>(from);
  if (bytes > 8)
    return {read_as<std::uint64_t>(p), read_as<std::uint64_t>(p + bytes - 8) >> (128 - 8 * bytes)};
  if (bytes < 4) return {read_as<std::uint16_t>(p), 0};
  return {read_as<std::uint32_t>(p) | std::uint64_t{read_as<std::uint32_t>(p + bytes - 4)}
                                          << (8 * bytes - 32),
          0};
}

CLIFFLESS_INLINE void write_partial(void* to, Words words, int bytes) {
  auto* p = static_cast<std::byte*>(to);
  if (bytes == 16) return write_as(p, words);
  std::uint64_t word = words.low;
  if (bytes >= 8) {
    write_as(p, word);
    p += 8;
    word = words.high;
  }
  if ((bytes & 4) != 0) {
    write_as(p, static_cast<std::uint32_t>(word));
    p += 4;
    word >>= 32;
  }
  if ((bytes & 2) != 0) write_as(p, static_cast<std::uint16_t>(word));
}

}  // namespace cliffless::cpu
