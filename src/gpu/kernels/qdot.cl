// A few rows times quantized weights, which are decoded in registers, a row to each lane. A thread
// has RM rows of NV vectors, a group has GX of those side by side, and TEAM threads share each
// one's blocks.
#include "products.cl"
#include "quantized.cl"

// Sums that run side by side, to hide their latency.
#define CHAINS (RM == 1 ? 4 : RM == 2 ? 2 : 1)

// 32 activations of each row. A CPU copies them first, for its NV vectors to share. That would take
// all of a GPU's registers, so it reads each as it needs it.
typedef struct {
  Matrix from;
  int rows;
  vec held[IS_CPU ? RM * 32 / W : 1];
} Activations;

// The last row of A stands in for any beyond it.
INLINE real read_activation(const Activations* x, int r, long k) {
  return load_part(x->from, min(r, x->rows - 1), k, 0);
}

INLINE void hold(Activations* x, long k) {
  if (has_whole_runs(x->from)) {
    UNROLL
    for (int i = 0; i < RM * 32; i += W)
      x->held[i / W] = load_whole(x->from, min(i / 32, x->rows - 1), k + i % 32);
  } else {
    NO_UNROLL
    for (int i = 0; i < RM * 32; ++i) ((real*)x->held)[i] = read_activation(x, i / 32, k + i % 32);
  }
}

INLINE void add_weights(vec* sums, const Decoded* decoded, const Activations* x, long k) {
  vec chains[RM * CHAINS];
  UNROLL
  for (int i = 0; i < RM * CHAINS; ++i) chains[i] = (vec)0;
  FOR_EACH_WEIGHT (NO_UNROLL) {
    const vec weight = WEIGHT(decoded);
    UNROLL
    for (int r = 0; r < RM; ++r) {
      const real factor =
          IS_CPU ? ((const real*)x->held)[r * 32 + i] : read_activation(x, r, k + i);
      vec* chain = chains + r * CHAINS + byte % CHAINS;
      *chain = multiply_add((vec)factor, weight, *chain);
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
  if (is_idle(&at)) return;
  // Neighbouring threads take what lies side by side: rows if they are packed, and else blocks.
  const int member = PACKED ? THREAD / GX : THREAD % TEAM;
  const int j = (PACKED ? THREAD % GX : THREAD / TEAM) * W;
  Activations x;
  x.from = moved(at.a, at.i, 0);
  x.rows = (int)at.rows;
  vec sums[RM * NV];
  UNROLL
  for (int i = 0; i < RM * NV; ++i) sums[i] = (vec)0;

  for (long first = member * BLOCK_SIZE; first < call.k; first += TEAM * BLOCK_SIZE) {
    NO_UNROLL
    for (long k = first; k < first + BLOCK_SIZE; k += 32) {
      if (IS_CPU) hold(&x, k);
      UNROLL_ON_GPU
      for (int v = 0; v < NV; ++v) {
        if (j + v * GX * W >= at.cols) continue;
        Decoded decoded;
        decode(&decoded, &call, at.b, at.j + j + v * GX * W, k);
        add_weights(sums + v, &decoded, &x, k);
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
