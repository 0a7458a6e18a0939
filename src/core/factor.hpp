// The scalars that multiply a product.
#pragma once

#include <bit>
#include <cstdint>

namespace cliffless {

/// A complex number, for kernels, which may share no code with the standard library.
template <class T>
struct Factor {
  T re = 1;
  T im = 0;
};

/// By its bits: a comparison would take a subnormal for zero, if the caller's mode flushes those.
inline bool is_zero(double x) {
  auto bits = std::bit_cast<std::uint64_t>(x);
  asm("" : "+r"(bits));  // Or clang makes a comparison of it again.
  return bits << 1 == 0;
}

}  // namespace cliffless
