#include "platform/isa.hpp"

#include <array>

#include "core/lazy.hpp"
#include "core/text.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

namespace cliffless {
namespace {

using namespace feature;

struct Named {
  std::string_view name;
  Features features;
};

/// An x86 name limits nothing on Arm, and an Arm name leaves x86 only the scalar kernels.
constexpr Features kArm = kNeon | kNeonDot | kNeonI8mm | kNeonBf16;
constexpr std::array<Named, 11> kIsas = {
    {{"scalar", 0},
     {"neon", kNeon},
     {"neondot", kNeon | kNeonDot},
     {"neoni8mm", kNeon | kNeonDot | kNeonI8mm},
     {"neonbf16", kArm},
     {"avx2", kArm | kAvx2},
     {"avxvnni", kArm | kAvx2 | kAvxVnni},
     {"avx512", kArm | kAvx2 | kAvx512},
     {"avx512vnni", kArm | kAvx2 | kAvx512 | kAvx512Vnni},
     {"avx512bf16", kArm | kAvx2 | kAvx512 | kAvx512Vnni | kAvx512Bf16},
     {"amx", kArm | kAvx2 | kAvx512 | kAvx512Vnni | kAvx512Bf16 | kAmx}}};

const Named& entry_of(Isa isa) { return kIsas[static_cast<std::size_t>(isa)]; }

#if defined(__x86_64__)
/// EAX to EDX, or zeros if the CPU has no such leaf.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf) {
  std::array<unsigned, 4> r{};
  __get_cpuid_count(leaf, subleaf, r.data(), &r[1], &r[2], &r[3]);
  return r;
}

Features detect_features() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      (cpuid(1, 0)[2] & bit_F16C) == 0)
    return 0;
  const unsigned extended = cpuid(7, 0)[0] >= 1 ? cpuid(7, 1)[0] : 0;
  Features found = kAvx2;
  if ((extended & bit_AVXVNNI) != 0) found |= kAvxVnni;
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
    return found;
  if (__builtin_cpu_supports("avx512vnni")) found |= kAvx512Vnni;
  if ((extended & bit_AVX512BF16) != 0) found |= kAvx512Bf16;
  constexpr unsigned kTilesAndBf16 = 1U << 24 | 1U << 22;
  if ((cpuid(7, 0)[3] & kTilesAndBf16) == kTilesAndBf16) found |= kAmx;
  return found | kAvx512;
}
#else
Features detect_features() {
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return kNeon;
  const auto more = getauxval(AT_HWCAP2);
  return kNeon | kNeonDot | ((more & HWCAP2_I8MM) != 0 ? kNeonI8mm : 0) |
         ((more & HWCAP2_BF16) != 0 ? kNeonBf16 : 0);
}
#endif

constinit Lazy<Features> the_features;

}  // namespace

Features cpu_features() { return the_features.get(detect_features); }

bool request_tile_registers() {
#if defined(__x86_64__)
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

std::string_view name_of(Isa isa) { return entry_of(isa).name; }

Isa parse_isa(std::string_view name) {
  std::string known;
  for (std::size_t i = 0; i < kIsas.size(); ++i) {
    if (kIsas[i].name == name) return static_cast<Isa>(i);
    known += concat(i > 0 ? ", " : "", kIsas[i].name);
  }
  refuse("unknown instruction set '", name, "'; use one of ", known);
}

bool allows(Isa cap, Isa isa) { return includes(entry_of(cap).features, entry_of(isa).features); }

}  // namespace cliffless
