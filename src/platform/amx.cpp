// The drop-in compiles this too, so it uses nothing else of the library.
#include "platform/amx.hpp"

#include <array>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace cliffless {

bool defers_to_amx() {
#if defined(__x86_64__)
  constexpr unsigned kTiles = 1U << 24;
  const char* cap = std::getenv("CLIFFLESS_MAX_ISA");
  std::array<unsigned, 4> r{};
  return (cap == nullptr || *cap == '\0') &&
         __get_cpuid_count(7, 0, r.data(), &r[1], &r[2], &r[3]) != 0 && (r[3] & kTiles) != 0;
#else
  return false;
#endif
}

}  // namespace cliffless
