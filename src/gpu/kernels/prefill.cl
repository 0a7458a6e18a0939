// Attention for many rows, as two tiled products. Each of GX by GY threads has RM rows: of W of a
// block's scores, and of NV vectors of the result. q and k are staged TK numbers at a time.
#define ROWS (GY * RM)
#define KEYS (GX * W)
#define TK 16
#include "attention.cl"

// A run along the head becomes a column.
INLINE void stage_run(__local vec* tile, int pitch, int line, int d, vec run) {
  Lanes lanes;
  lanes.all = run;
  UNROLL
  for (int lane = 0; lane < W; ++lane)
    ((__local float*)(tile + (d + lane) * pitch))[line] = lanes.at[lane];
}

KERNEL {
  SHARED Rows rows;
  SHARED vec q_tile[TK * (CEIL_DIV(ROWS, W) + 1)];
  SHARED vec k_tile[TK * (GX + 1)];
  const Place at = PLACE;
  const Cache keys = cache_of(&call, &call.b, b_memory, TYPE_B, at.index);
  const Cache values = cache_of(&call, &call.more[0], more_0, TYPE_V, at.index);
  const int x = THREAD % GX;
  const int y = THREAD / GX * RM;
  const int q_pitch = CEIL_DIV(ROWS, W) + 1;
  long first;
  long end;
  Running running = start_rows(&rows, &call, &at, addend_memory, &first, &end);
  vec sums[RM * NV];
  UNROLL
  for (int i = 0; i < RM * NV; ++i) sums[i] = (vec)0;

  for (; first < end; first += KEYS) {
    const int count = (int)min(end - first, (long)KEYS);
    Lanes products[RM];
    UNROLL
    for (int r = 0; r < RM; ++r) products[r].all = (vec)0;
    for (int depth = 0; depth < call.k; depth += TK) {
      BARRIER();
      for (int piece = THREAD; piece < ROWS * TK / W; piece += THREADS) {
        const int r = piece / (TK / W);
        const int d = piece % (TK / W) * W;
        const Matrix q = row_of(&call, at.a, &call.a, (int)at.i + min(r, (int)at.rows - 1));
        stage_run(q_tile, q_pitch, r, d, load_run(q, 0, depth + d, call.k - depth - d));
      }
      for (int piece = THREAD; piece < KEYS * TK / W; piece += THREADS) {
        const int key = piece / (TK / W);
        const int d = piece % (TK / W) * W;
        stage_run(k_tile, GX + 1, key, d,
                  load_cached(keys, first + min(key, count - 1), depth + d, call.k - depth - d));
      }
      BARRIER();
      UNROLL_ON_GPU
      for (int d = 0; d < TK; ++d) {
        UNROLL
        for (int r = 0; r < RM; ++r) {
          const float q = ((__local float*)(q_tile + d * q_pitch))[y + r];
          products[r].all = multiply_add((vec)q, k_tile[d * (GX + 1) + x], products[r].all);
        }
      }
    }
    BARRIER();
    UNROLL
    for (int r = 0; r < RM; ++r) rows.scores[y + r][x] = products[r].all;
    NO_UNROLL
    for (int i = 0; i < RM * W; ++i) {
      __local float* score = (__local float*)(rows.scores[y + i / W] + x) + i % W;
      *score =
          score_of(&call, rows.sights + y + i / W, first + x * W + i % W, *score, more_1, more_2);
    }
    soften(&rows, &running);

    UNROLL
    for (int i = 0; i < RM * NV; ++i) sums[i] = sums[i] * rows.factors[y + i / NV];
    for (int key = 0; key < count; ++key) {
      UNROLL
      for (int v = 0; v < NV; ++v) {
        const int j = (v * GX + x) * W;
        const vec value = load_cached(values, first + key, at.j + j, at.cols - j);
        UNROLL
        for (int r = 0; r < RM; ++r)
          sums[r * NV + v] =
              add_weighted(sums[r * NV + v], ((__local float*)rows.scores[y + r])[key], value);
      }
    }
  }

  end_rows(&rows, &running);
  vec runs[RM * NV];
  UNROLL
  for (int i = 0; i < RM * NV; ++i) runs[i] = sums[i];
  NO_UNROLL
  for (int i = 0; i < RM * NV; ++i)
    write_run(&rows, &call, &at, workspace, y + i / NV, (i % NV * GX + x) * W, runs[i]);
}
