// A few rows times quantized weights, which are decoded in registers, a row to each lane. A thread
// has RM rows of NV vectors, a group has GX of those side by side, and TEAM threads share each
// one's blocks.
#include "products.cl"
#include "quantized.cl"

// Sums that run side by side, to hide their latency.
#define CHAINS (RM == 1 ? 4 : RM == 2 ? 2 : 1)

INLINE void add_weights(vec* sums, const Decoded* decoded, const Lanes* x) {
  vec chains[RM * CHAINS];
  UNROLL
  for (int i = 0; i < 32; ++i) {
    const vec weight = weight_of(decoded, i);
    UNROLL
    for (int r = 0; r < RM; ++r) {
      const vec factor = (vec)x[(r * 32 + i) / W].at[i % W];
      vec* chain = chains + r * CHAINS + i % CHAINS;
      *chain = i < CHAINS ? factor * weight : multiply_add(factor, weight, *chain);
    }
  }
  UNROLL
  for (int i = 0; i < RM * CHAINS; ++i) {
    if (i % CHAINS != 0) chains[i - i % CHAINS] += chains[i];
  }
  UNROLL
  for (int r = 0; r < RM; ++r) sums[r * NV] += chains[r * CHAINS];
}

KERNEL {
  const Place at = PLACE;
  // Neighbouring threads take what lies side by side: rows if they are packed, and else blocks.
  const int member = PACKED ? THREAD / GX : THREAD % TEAM;
  const int j = (PACKED ? THREAD % GX : THREAD / TEAM) * W;
  const Matrix a = moved(at.a, at.i, 0);
  const bool whole = at.rows == 1 ? starts_whole_run(a, 0, 0) : has_whole_runs(a);
  vec sums[RM * NV];
  UNROLL
  for (int i = 0; i < RM * NV; ++i) sums[i] = (vec)0;

  for (long first = member * BLOCK_SIZE; first < call.k; first += TEAM * BLOCK_SIZE) {
    NO_UNROLL
    for (long k = first; k < first + BLOCK_SIZE; k += 32) {
      // The last row of A stands in for any beyond it.
      Lanes x[RM * 32 / W];
      if (whole) {
        UNROLL
        for (int i = 0; i < RM * 32; i += W)
          x[i / W].all = load_run(a, min(i / 32, (int)at.rows - 1), k + i % 32, WHOLE);
      } else {
        UNROLL_ON_GPU
        for (int i = 0; i < RM * 32; ++i)
          x[i / W].at[i % W] = load_part(a, min(i / 32, (int)at.rows - 1), k + i % 32, 0);
      }
      UNROLL_ON_GPU
      for (int v = 0; v < NV; ++v) {
        if (j + v * GX * W >= at.cols) continue;
        const Decoded decoded = decode(&call, at.b, at.j + j + v * GX * W, k);
        add_weights(sums + v, &decoded, x);
      }
    }
  }

#if TEAM > 1
  SHARED vec room[RM * NV * THREADS];
  sum_over_team(sums, RM * NV, room, TEAM, member, PACKED ? GX : 1);
  if (member != 0) return;
#endif
  vec runs[RM * NV];
  UNROLL
  for (int i = 0; i < RM * NV; ++i) runs[i] = sums[i];
  finish_tile(&call, &at, 0, j, runs, RM, NV, GX * W);
}
