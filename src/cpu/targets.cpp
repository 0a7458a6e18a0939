#include "cpu/targets.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "platform/settings.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kTargets = {
#if defined(__x86_64__) && !defined(CLIFFLESS_WITHOUT_avx512)
    &kAvx512VnniTarget, &kAvx512Target,
#endif
#if defined(__x86_64__) && !defined(CLIFFLESS_WITHOUT_avx2)
    &kAvx2Target,
#endif
#if defined(__aarch64__) && !defined(CLIFFLESS_WITHOUT_neon)
    &kNeonDotTarget,    &kNeonTarget,
#endif
    &kScalarTarget};

constinit std::atomic<const Target*> best{nullptr};

}  // namespace

std::span<const Target* const> all_targets() { return kTargets; }

const char* unavailable(const Target& target) {
  if (!cpu_runs(target.needs)) return "this CPU lacks its instructions";
  if (target.isa > settings().max_isa.value_or(target.isa)) return "CLIFFLESS_MAX_ISA rules it out";
  return nullptr;
}

const Target& best_target() {
  const Target* target = best.load(std::memory_order_relaxed);
  if (target == nullptr) {
    target = *std::ranges::find_if(kTargets, [](auto* t) { return unavailable(*t) == nullptr; });
    best.store(target, std::memory_order_relaxed);
  }
  return *target;
}

}  // namespace cliffless::cpu
