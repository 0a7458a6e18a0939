// A few rows times quantized weights. GX lanes side by side have four rows of weights each, which
// they read 16 bytes at a time if they are packed. All the others of the group share out K.
// Activations are floats, or ROUNDED to 8 bits for integer dot products.
#define SHARES (32 / GX)
#include "products.cl"
#include "turns.cu"

#define SIDE (THREAD % GX)

// Four activations. The last row of A stands in for any beyond it.
INLINE vec activations(const Place* at, int r, long k) {
  return load(at->a, at->i + min(r, (int)at->rows - 1), k, 4, WHOLE_A);
}

#if !ROUNDED
INLINE void add_step(vec* sums, const Decoded* decoded, const Place* at, long k) {
  UNROLL
  for (int word = 0; word < 8; ++word) {
    vec x[RM];
    UNROLL
    for (int r = 0; r < RM; ++r) x[r] = activations(at, r, k + 4 * word);
    UNROLL
    for (int byte = 0; byte < 4; ++byte) {
      const vec weight = weight_of(decoded, 4 * word / SCALE_SPAN, word, 8 * byte);
      UNROLL
      for (int r = 0; r < RM; ++r) sums[r] = fma(x[r].at[byte], weight, sums[r]);
    }
  }
}
#else
// 32 activations as signed bytes, and what a unit of them is worth. The lanes that need the same
// ones round a part each.
INLINE float round_activations(uint* words, const Place* at, int r, long k) {
  vec own[8 / GX];
  // As bits, a NaN is the greatest.
  uint peak = 0;
  UNROLL
  for (int i = 0; i < 32 / GX; ++i) {
    if (i % 4 == 0) own[i / 4] = activations(at, r, k + i * GX + 4 * SIDE);
    peak = max(peak, as_uint(fabs(own[i / 4].at[i % 4])));
  }
  const float most = as_float(over_lanes(peak, GX, 1, [](uint a, uint b) { return max(a, b); }));
  const float inverse = most >= 0x1p-120f ? 127 / most : 0;
  UNROLL
  for (int i = 0; i < 8 / GX; ++i) {
    // Adding this leaves the nearest integer in the low bits.
    const uvec bits = AS(uint, fma(own[i], inverse, 0x1.8p23f));
    const uint word = __byte_perm(__byte_perm(bits.at[0], bits.at[1], 0x40),
                                  __byte_perm(bits.at[2], bits.at[3], 0x40), 0x5410);
    UNROLL
    for (int side = 0; side < GX; ++side)
      words[i * GX + side] = __shfl_sync(ALL_LANES, word, side, GX);
  }
  // An infinity makes it NaN too.
  return fma(most, 1.0f / 127, most - most);
}

INLINE void add_step(vec* sums, const Decoded* decoded, const Place* at, long k) {
  UNROLL
  for (int r = 0; r < RM; ++r) {
    uint words[8];
    const float unit = round_activations(words, at, r, k);
    UNROLL
    for (int part = 0; part < 32 / SCALE_SPAN; ++part) {
      int total = 0;
      Vector<int> dots = 0;
      UNROLL
      for (int word = part * SCALE_SPAN / 4; word < (part + 1) * SCALE_SPAN / 4; ++word) {
        total = __dp4a((int)words[word], 0x01010101, total);
        UNROLL
        for (int i = 0; i < W; ++i)
          dots.at[i] = __dp4a((int)words[word], (int)decoded->codes[word].at[i], dots.at[i]);
      }
      vec units = CONVERT(float, dots - ZERO * total) * decoded->scales[part];
      if (HAS_MIN) units = fma(decoded->mins[part], (float)-total, units);
      sums[r] = fma(units, unit, sums[r]);
    }
  }
}
#endif

KERNEL {
  const Place at = PLACE;
  if (is_idle(&at)) return;
  const int j = SIDE * W;
  const int share = THREAD % 32 / GX;
  vec sums[RM];
  UNROLL
  for (int r = 0; r < RM; ++r) sums[r] = 0;

  NO_UNROLL
  for (uint turn = THREAD / 32; turn < turns_of(&call); turn += THREADS / 32) {
    Decoded decoded[STEPS];
    decode_turn(decoded, &call, at.b, at.j + (j < at.cols ? j : 0), turn, share);
    UNROLL
    for (int s = 0; s < STEPS; ++s) {
      const uint k = start_of(turn, share, s);
      vec part[RM];
      UNROLL
      for (int r = 0; r < RM; ++r) part[r] = 0;
      add_step(part, decoded + s, &at, k < depth_of(&call) ? k : 0);
      UNROLL
      for (int r = 0; r < RM; ++r) sums[r] += k < depth_of(&call) ? part[r] : (vec)0;
    }
  }

  SHARED vec room[THREADS / SHARES];
  sum_over_team(sums, RM, room, THREADS / GX, THREAD / GX, GX);
  // Each of the first members has a row to finish.
  vec own = sums[0];
  UNROLL
  for (int r = 1; r < RM; ++r) own = THREAD / GX == r ? sums[r] : own;
  finish_run(&call, &at, THREAD / GX, j, W, own);
}
