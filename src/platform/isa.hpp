#pragma once

#include <cstdint>
#include <string_view>

namespace cliffless {

/// Instruction sets with kernels. Within an architecture, each implies those before it.
enum class Isa : std::uint8_t { scalar, neon, neon_dot, avx2, avx512, avx512_vnni };

std::string_view name_of(Isa isa);
/// Throws std::invalid_argument for an unknown name.
Isa parse_isa(std::string_view name);

/// Whether the CPU and the operating system run it. Goes by feature bits, never by model.
bool cpu_runs(Isa isa);

}  // namespace cliffless
