// How a warp walks along quantized rows. In each turn, each of its SHARES sets of lanes takes STEPS
// times 32 weights. All take the same part of a block, so they decode alike.
#include "quantized.cl"

#if QUANTIZED
#define SLICE (32 * STEPS)
#define SPAN (BLOCK_SIZE > SLICE ? BLOCK_SIZE : SLICE)
#define SLICES (SPAN / SLICE)

// It is under 2^31, and 32 bits take half the registers.
INLINE uint depth_of(const Call* call) { return (uint)call->k; }

INLINE uint turns_of(const Call* call) { return CEIL_DIV(depth_of(call), SHARES * SPAN) * SLICES; }

// Where each step starts: at K or beyond, if there is none.
INLINE uint start_of(uint turn, int share, int step) {
  return (turn / SLICES * SHARES + share) * SPAN + turn % SLICES * SLICE + 32 * step;
}

// The rows' first block stands in for any beyond their end.
INLINE void decode_turn(Decoded* steps, const Call* call, Matrix b, long j, uint turn, int share) {
  Block blocks[STEPS];
  UNROLL
  for (int s = 0; s < STEPS; ++s) {
    const uint k = start_of(turn, share, s * 32 / BLOCK_SIZE * (BLOCK_SIZE / 32));
    blocks[s] = block_at(call, b, j, k < depth_of(call) ? k / BLOCK_SIZE : 0);
  }
  UNROLL
  for (int slice = 0; slice < SLICES; ++slice) {
    if (turn % SLICES != slice) continue;
    UNROLL
    for (int s = 0; s < STEPS; ++s)
      decode_part(steps + s, blocks[s], (slice * SLICE + 32 * s) % BLOCK_SIZE);
  }
}
#endif
