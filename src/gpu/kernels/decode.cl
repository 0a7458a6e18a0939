// Attention for RM rows, which reads keys and values once, straight into registers. For the scores
// each thread takes a key. For the result, GX threads lie along a value, and GY such sets share out
// the keys. A head has at most DEPTH numbers.
#define ROWS RM
#define KEYS THREADS
#include "attention.cl"
#include "teams.*"

// So many loads of a thread are under way at once.
#define LOADS 4

INLINE bool has_plain_rows(Cache cache, long j) {
  return block_bytes(cache.format) == 0 && has_whole_runs(moved(cache.x, 0, j));
}

INLINE void add_products(vec* products, const __local vec* queries, int v, vec key) {
  UNROLL
  for (int r = 0; r < RM; ++r)
    products[r] = multiply_add(queries[r * (DEPTH / W) + v], key, products[r]);
}

INLINE void add_value(vec* sums, const __local Rows* rows, int key, vec value) {
  UNROLL
  for (int r = 0; r < RM; ++r)
    sums[r] = add_weighted(sums[r], ((const __local float*)rows->scores[r])[key], value);
}

KERNEL {
  SHARED Rows rows;
  SHARED vec queries[RM * DEPTH / W];
  const Place at = PLACE;
  const Cache keys = cache_of(&call, &call.b, b_memory, TYPE_B, at.index);
  const Cache values = cache_of(&call, &call.more[0], more_0, TYPE_V, at.index);
  const int depth = (int)call.k;
  const int j = THREAD % GX * W;
  const int member = THREAD / GX;
  for (int piece = THREAD; piece < RM * DEPTH / W; piece += THREADS) {
    const Matrix q =
        row_of(&call, at.a, &call.a, (int)at.i + min(piece / (DEPTH / W), (int)at.rows - 1));
    const int d = piece % (DEPTH / W) * W;
    queries[piece] = load_run(q, 0, d, depth - d);
  }
  long first;
  long end;
  Running running = start_rows(&rows, &call, &at, addend_memory, &first, &end);
  const int whole_depth = has_plain_rows(keys, 0) ? depth / (LOADS * W) * LOADS : 0;
  const bool has_whole_values = at.cols - j >= W && has_plain_rows(values, at.j + j);
  vec sums[RM];
  UNROLL
  for (int r = 0; r < RM; ++r) sums[r] = (vec)0;

  for (; first < end; first += KEYS) {
    const int count = (int)min(end - first, (long)KEYS);
    const long own = first + min(THREAD, count - 1);
    vec products[RM];
    vec runs[LOADS];
    UNROLL
    for (int r = 0; r < RM; ++r) products[r] = (vec)0;
    NO_UNROLL
    for (int v = 0; v < whole_depth; v += LOADS) {
      UNROLL
      for (int s = 0; s < LOADS; ++s) runs[s] = load_whole(keys.x, own, (v + s) * W);
      UNROLL
      for (int s = 0; s < LOADS; ++s) add_products(products, queries, v + s, runs[s]);
    }
    NO_UNROLL
    for (int v = whole_depth; v * W < depth; ++v)
      add_products(products, queries, v, load_cached(keys, own, v * W, depth - v * W));
    BARRIER();
    UNROLL
    for (int r = 0; r < RM; ++r)
      ((__local float*)rows.scores[r])[THREAD] = first_lane(summed(products[r]));
    NO_UNROLL
    for (int r = 0; r < RM; ++r) {
      __local float* score = (__local float*)rows.scores[r] + THREAD;
      *score = score_of(&call, rows.sights + r, first + THREAD, *score, more_1, more_2);
    }
    soften(&rows, &running);

    UNROLL
    for (int r = 0; r < RM; ++r) sums[r] = sums[r] * rows.factors[r];
    int key = member;
    NO_UNROLL
    for (; has_whole_values && key + (LOADS - 1) * GY < count; key += LOADS * GY) {
      UNROLL
      for (int s = 0; s < LOADS; ++s)
        runs[s] = load_whole(values.x, first + key + s * GY, at.j + j);
      UNROLL
      for (int s = 0; s < LOADS; ++s) add_value(sums, &rows, key + s * GY, runs[s]);
    }
    NO_UNROLL
    for (; key < count; key += GY)
      add_value(sums, &rows, key, load_cached(values, first + key, at.j + j, at.cols - j));
  }

  end_rows(&rows, &running);
  SHARED vec room[THREADS];
  UNROLL
  for (int r = 0; r < RM; ++r) {
    sum_over_team(sums + r, 1, room, GY, member, GX);
    BARRIER();
  }
  vec totals[RM];
  UNROLL
  for (int r = 0; r < RM; ++r) totals[r] = sums[r];
  NO_UNROLL
  for (int r = 0; r < RM && member == 0; ++r)
    write_run(&rows, &call, &at, workspace, r, j, totals[r]);
}
