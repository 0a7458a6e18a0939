// The compiler's own vectors of 32-bit lanes, for shifts, masks and conversions: it picks the right
// instructions for those on every target.
#pragma once

#include <cstdint>

namespace cliffless::cpu {

template <int kCount>
struct Lanes;

#define CLIFFLESS_LANES(count)                                         \
  template <>                                                          \
  struct Lanes<count> {                                                \
    using U32 [[gnu::vector_size(4 * (count))]] = std::uint32_t;       \
    using I32 [[gnu::vector_size(4 * (count))]] = std::int32_t;        \
    using F32 [[gnu::vector_size(4 * (count))]] = float;               \
    using U16 [[gnu::vector_size(2 * (count))]] = std::uint16_t;       \
    using U8 [[gnu::vector_size(count)]] = std::uint8_t;               \
    using Bytes [[gnu::vector_size(4 * (count))]] = std::uint8_t;      \
    using SignedBytes [[gnu::vector_size(4 * (count))]] = std::int8_t; \
  }
CLIFFLESS_LANES(1);
CLIFFLESS_LANES(4);
CLIFFLESS_LANES(8);
CLIFFLESS_LANES(16);
#undef CLIFFLESS_LANES

}  // namespace cliffless::cpu
