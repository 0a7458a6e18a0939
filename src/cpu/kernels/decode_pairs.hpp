// Quantized weights, rounded to bf16 for a matrix unit.
#pragma once

#include "cpu/amx/routines.hpp"
#include "cpu/kernels/decode.hpp"

namespace cliffless::cpu {

/// MatrixKernel::decode for the format `F`.
template <class L, class F>
int decode_pairs(const std::byte* __restrict panel, Index depth, Prefetch how,
                 float* __restrict to) {
  using Packed = typename Decode<L, F>::Packed;
  using V = typename L::F32;
  using U32 = typename L::U32;
  using F32 = typename Lanes<V::kLanes>::F32;
  // Of the scales and mins. Doubling drops the sign, and taking one away makes a zero the greatest.
  U32 below = ~U32{};
  U32 most{};
  const auto note = [&](F32 x) CLIFFLESS_LAMBDA {
    const U32 magnitude = U32(x) + U32(x);
    below = magnitude - 1 < below ? magnitude - 1 : below;
    most = magnitude > most ? magnitude : most;
  };
  const auto round_group = [&](const auto& from) CLIFFLESS_LAMBDA {
    CLIFFLESS_UNROLL
    for (int part = 0; part < 32 / F::kGroup; ++part) {
      const F32 scale = from.scale(part);
      const F32 offset = from.offset(part);
      note(scale);
      if (F::kHasMin) note(offset);
      CLIFFLESS_UNROLL
      for (int i = 0; i < F::kGroup / 4; ++i, to += 2 * kMatrixSquare) {
        const U32 codes = from.word(part * 4 + i);
        // The high half is the nearest bf16.
        const auto weight = [&](int byte) CLIFFLESS_LAMBDA {
          const F32 value = value_of<L, kCodesOf<F>>(codes, byte);
          return U32(F::kBits == 8 ? V::mul(scale, value) : V::fma(scale, value, offset)) + 0x8000;
        };
        write_as(to, L::high_halves(weight(0), weight(1)));
        write_as(to + kMatrixSquare, L::high_halves(weight(2), weight(3)));
      }
    }
  };
  for (; depth > 0; depth -= 32 * Packed::kGroups, panel = opaque(panel + Packed::kBlockBytes)) {
    if constexpr (Packed::kIsCheap) {
      CLIFFLESS_UNROLL
      for (int g = 0; g < Packed::kGroups; ++g) {
        const Packed from{panel = afresh(panel), g};
        from.prefetch(how);
        round_group(from);
      }
    } else {
      Decoded<L> decoded;
      Decode<L, F>::decode(panel, kChunk, reinterpret_cast<std::byte*>(&decoded));
      for (Index g = 0; g < Packed::kGroups; g = opaque(g + 1)) {
        Packed{panel, static_cast<int>(g)}.prefetch(how);
        round_group(
            typename Decoded<L>::Group{decoded.codes + 8 * g, decoded.scales + g * 32 / F::kGroup});
      }
    }
  }
  std::uint32_t lanes[2][V::kLanes];
  write_as(lanes[0], below);
  write_as(lanes[1], most);
  std::uint32_t least = 0xFFFFFFFE;
  std::uint32_t greatest = 0;
  for (const std::uint32_t each : lanes[0]) least = each < least ? each : least;
  for (const std::uint32_t each : lanes[1]) greatest = each > greatest ? each : greatest;
  // A code is under 2^9, and a min can cancel all of an f32's.
  return greatest >> 24 > 254 - 9 ? 0 : static_cast<int>(greater(Index{(least + 1) >> 24} - 24, 0));
}

}  // namespace cliffless::cpu
