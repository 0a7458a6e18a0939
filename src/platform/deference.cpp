// The drop-in compiles this too, so it uses nothing else of the library.
#include "platform/deference.hpp"

#include <array>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace cliffless {

Deference deference_to_host() {
  if (const char* cap = std::getenv("CLIFFLESS_MAX_ISA"); cap != nullptr && *cap != '\0') return {};
#if defined(__x86_64__)
  constexpr unsigned kTiles = 1U << 24;
  std::array<unsigned, 4> r{};
  __get_cpuid_count(7, 0, r.data(), &r[1], &r[2], &r[3]);
  return {(r[3] & kTiles) != 0, (r[3] & kTiles) != 0};
#else
  return {(getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0, (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
#endif
}

}  // namespace cliffless
