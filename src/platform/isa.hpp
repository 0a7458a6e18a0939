// What a CPU can run, as a set of features, and the names that users know such sets by.
#pragma once

#include <cstdint>
#include <string_view>

namespace cliffless {

/// A set of the bits below.
using Features = std::uint32_t;

namespace feature {
inline constexpr Features kNeon = 1U << 0;
inline constexpr Features kNeonDot = 1U << 1;
/// With FMA and F16C.
inline constexpr Features kAvx2 = 1U << 2;
inline constexpr Features kAvxVnni = 1U << 3;
/// F, BW, DQ and VL.
inline constexpr Features kAvx512 = 1U << 4;
inline constexpr Features kAvx512Vnni = 1U << 5;
inline constexpr Features kAvx512Bf16 = 1U << 6;
/// Its tiles and their bf16 products. See `request_tile_registers`.
inline constexpr Features kAmx = 1U << 7;
inline constexpr Features kNeonI8mm = 1U << 8;
inline constexpr Features kNeonBf16 = 1U << 9;
}  // namespace feature

constexpr bool includes(Features all, Features some) { return (all & some) == some; }

/// What the CPU and the operating system run. Instructions go by feature bits, never by model.
Features cpu_features();

/// Linux lets a process use AMX only after this. It refuses if a signal stack is too small for
/// them.
bool request_tile_registers();

/// The first part of a kernel's name, and the values of CLIFFLESS_MAX_ISA.
enum class Isa : std::uint8_t {
  scalar,
  neon,
  neon_dot,
  neon_i8mm,
  neon_bf16,
  avx2,
  avx_vnni,
  avx512,
  avx512_vnni,
  avx512_bf16,
  amx
};

std::string_view name_of(Isa isa);
/// Throws std::invalid_argument for an unknown name.
Isa parse_isa(std::string_view name);

/// Whether CLIFFLESS_MAX_ISA=`cap` leaves the kernels of `isa` in use.
bool allows(Isa cap, Isa isa);

}  // namespace cliffless
