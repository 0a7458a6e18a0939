// Small products, and a few rows times a B that lies by rows: nothing is copied. A thread has RM
// rows of NV vectors, a group has GX by GY of those tiles, and TEAM threads share each one's K.
#include "products.cl"

#define SUM_ROWS (RM * PARTS)

// More sums than registers hold make a long strip, which a CPU's prefetcher needs.
#if NV > 4
#define FOR_EACH_VECTOR \
  NO_UNROLL             \
  for (int v = 0; v < vectors; ++v)
#else
#define FOR_EACH_VECTOR \
  UNROLL                \
  for (int v = 0; v < NV; ++v)
#endif

// `terms` terms from k on. The last of A's rows stands in for any beyond it.
INLINE void add_terms(vec* sums, Matrix a, Matrix b, long k, int terms, int rows, int cols,
                      int vectors, bool whole) {
  real factors[STEPS * SUM_ROWS];
  UNROLL
  for (int i = 0; i < terms * SUM_ROWS; ++i)
    factors[i] = load_part(a, min(i % SUM_ROWS / PARTS, rows - 1), k + i / SUM_ROWS, i % PARTS);
  FOR_EACH_VECTOR {
    const int j = v * GX * RUN;
    vec column[SUM_ROWS];
    UNROLL
    for (int r = 0; r < SUM_ROWS; ++r) column[r] = sums[r * NV + v];
    UNROLL
    for (int term = 0; term < terms; ++term) {
      const vec run = load(b, k + term, j, cols - j, whole);
      UNROLL
      for (int r = 0; r < SUM_ROWS; ++r)
        column[r] = multiply_add((vec)factors[term * SUM_ROWS + r], run, column[r]);
    }
    UNROLL
    for (int r = 0; r < SUM_ROWS; ++r) sums[r * NV + v] = column[r];
  }
}

KERNEL {
  const Place at = PLACE;
  if (is_idle(&at)) return;
  const int i = THREAD / GX % GY * RM;
  const int j = THREAD % GX * RUN;
  const int member = THREAD / (GX * GY);
  const int rows = (int)at.rows - i;
  const int cols = (int)at.cols - j;
  const int vectors = NV > 4 ? CEIL_DIV(cols, GX * RUN) : NV;
  vec sums[SUM_ROWS * NV];
  FOR_EACH_VECTOR {
    UNROLL
    for (int r = 0; r < SUM_ROWS; ++r) sums[r * NV + v] = (vec)0;
  }

  if (rows > 0 && cols > 0) {
    const Matrix a = moved(at.a, at.i + i, 0);
    const Matrix b = moved(at.b, 0, at.j + j);
    const bool whole = cols >= ((vectors - 1) * GX + 1) * RUN && has_whole_runs(b);
    // A long strip leaves only its last vector to the slow loop.
    const int fast = whole ? vectors : NV > 4 && has_whole_runs(b) ? vectors - 1 : 0;
    const long body = fast > 0 ? call.k / STEPS * STEPS : 0;
    NO_UNROLL
    for (long k = member * STEPS; k < body; k += TEAM * STEPS)
      add_terms(sums, a, b, k, STEPS, rows, cols, fast, true);
    NO_UNROLL
    for (long k = member + (whole || NV <= 4 ? body : 0); k < call.k; k += TEAM) {
      const int done = NV > 4 && k < body ? fast : 0;
      add_terms(sums + done, a, moved(b, 0, done * GX * RUN), k, 1, rows, cols - done * GX * RUN,
                vectors - done, false);
    }
  }

#if TEAM > 1
  SHARED vec room[TEAM_ROOM(SUM_ROWS * NV)];
  sum_over_team(sums, SUM_ROWS * NV, room, TEAM, member, GX * GY);
  if (member != 0) return;
#endif
  vec runs[RM * NV];
  FOR_EACH_VECTOR {
    UNROLL
    for (int r = 0; r < RM; ++r) runs[r * NV + v] = merged(&call, sums + r * PARTS * NV + v, NV);
  }
  finish_tile(&call, &at, i, j, runs, RM, NV, GX * RUN);
}
