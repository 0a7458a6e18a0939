// Pairs of numbers of the 16-bit type NARROW, and their products on any card's tensor cores.
#include "types.h"
#include "vectors.cl"

INLINE uint round_pair(float low, float high) {
#if CAPABILITY < 80
  return round_to_half(low) | (uint)round_to_half(high) << 16;
#else
  return NARROW == F16 ? round_pair_f16(low, high) : round_pair_bf16(low, high);
#endif
}

INLINE uint fma_pairs(uint a, uint b, uint c) {
#if NARROW == F16
  return fma_pairs_f16(a, b, c);
#else
  return fma_pairs_bf16(a, b, c);
#endif
}

// 16 terms. Each operand is two pairs along K: of two of the weights' rows, and of one row of
// activations. The weights are the instruction's A, so c has two rows for each of their two.
INLINE void add_16(float* c, const uint* first, const uint* second, const uint* activations) {
#if CAPABILITY < 80
  mma_8_f16(c, first[0], second[0], activations[0]);
  mma_8_f16(c, first[1], second[1], activations[1]);
#else
  const uint weights[4] = {first[0], second[0], first[1], second[1]};
  NARROW == F16 ? mma_16_f16(c, weights, activations) : mma_16_bf16(c, weights, activations);
#endif
}
