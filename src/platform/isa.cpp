#include "platform/isa.hpp"

#include <array>

#include "core/text.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace cliffless {
namespace {

constexpr std::array<std::string_view, 6> kIsaNames = {"scalar", "neon",   "neondot",
                                                       "avx2",   "avx512", "avx512vnni"};

#if defined(__x86_64__)
bool has_f16c() {
  std::array<unsigned, 4> r{};
  return __get_cpuid(1, r.data(), &r[1], &r[2], &r[3]) != 0 && (r[2] & bit_F16C) != 0;
}
#endif

}  // namespace

std::string_view name_of(Isa isa) { return kIsaNames[static_cast<std::size_t>(isa)]; }

Isa parse_isa(std::string_view name) {
  std::string known;
  for (std::size_t i = 0; i < kIsaNames.size(); ++i) {
    if (kIsaNames[i] == name) return static_cast<Isa>(i);
    known += concat(i > 0 ? ", " : "", kIsaNames[i]);
  }
  refuse("unknown instruction set '", name, "'; use one of ", known);
}

bool cpu_runs(Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case Isa::avx2:
      __builtin_cpu_init();
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
    case Isa::avx512:
      return cpu_runs(Isa::avx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512vl");
    case Isa::avx512_vnni:
      return cpu_runs(Isa::avx512) && __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
    case Isa::neon_dot:
      return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    case Isa::neon:
#endif
    case Isa::scalar:
      return true;
    default:
      return false;
  }
}

}  // namespace cliffless
