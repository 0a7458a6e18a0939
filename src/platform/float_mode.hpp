#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace cliffless {

/// While it lives, this thread rounds to nearest, honours subnormals and traps nothing, whatever
/// the host program has set. It writes the control register only if it has to.
class StandardFloatMode {
 public:
  StandardFloatMode() : saved_(read()) {
    if (differs()) write((saved_ & ~kControl) | kStandard);
  }
  ~StandardFloatMode() {
    if (differs()) write(saved_);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kControl = 0xFFC0;
  static constexpr std::uint64_t kStandard = 0x1F80;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kControl = 0x07C89F07;
  static constexpr std::uint64_t kStandard = 0;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "cliffless supports x86-64 and AArch64"
#endif

  bool differs() const { return (saved_ & kControl) != kStandard; }

  std::uint64_t saved_;
};

}  // namespace cliffless
