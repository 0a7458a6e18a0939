// A few rows times a B that lies by columns, as a layer's weights do: lanes lie along K. TEAM
// threads share RM by RN dot products, and a group has GY such teams side by side.
#include "products.cl"

// The last row of A, and of B's transpose, stands in for any beyond it.
INLINE void add_run(vec* sums, Matrix a, Matrix b, long k, long count, bool whole, int rows,
                    int cols) {
  vec factors[RM * PARTS];
  UNROLL
  for (int r = 0; r < RM; ++r) {
    factors[r * PARTS] = load(a, min(r, rows - 1), k, count, whole);
    if (PARTS == 2) factors[r * PARTS + PARTS - 1] = exchanged(factors[r * PARTS], 1);
  }
  UNROLL
  for (int c = 0; c < RN; ++c) {
    const vec run = load(b, min(c, cols - 1), k, count, whole);
    UNROLL
    for (int r = 0; r < RM * PARTS; ++r)
      sums[c * RM * PARTS + r] = multiply_add(factors[r], run, sums[c * RM * PARTS + r]);
  }
}

// From the sums of like parts' products and of unlike ones'.
INLINE vec total_of(const Call* call, const vec* sums) {
  vec rows[PARTS];
  rows[0] = summed(sums[0]);
#if PARTS == 2
  const vec like = rows[0];
  const vec unlike = summed(sums[1]);
  rows[0] = PICK(alternating(1, 0) > 0, like, unlike);
  rows[1] = PICK(alternating(1, 0) > 0, unlike, like);
#endif
  return merged(call, rows, 1);
}

KERNEL {
  const Place at = PLACE;
  if (is_idle(&at)) return;
  const int member = THREAD % TEAM;
  const int j = THREAD / TEAM * RN;
  const int rows = (int)at.rows;
  const int cols = (int)at.cols - j;
  vec sums[RN * RM * PARTS];
  UNROLL
  for (int i = 0; i < RN * RM * PARTS; ++i) sums[i] = (vec)0;

  if (cols > 0) {
    const Matrix a = moved(at.a, at.i, 0);
    const Matrix b = transposed(moved(at.b, 0, at.j + j));
    const bool whole =
        (rows == 1 ? starts_whole_run(a, 0, 0) : has_whole_runs(a)) && has_whole_runs(b);
    long k = member * RUN;
    NO_UNROLL
    for (; whole && k + ((STEPS - 1) * TEAM + 1) * RUN <= call.k; k += STEPS * TEAM * RUN) {
      UNROLL
      for (int s = 0; s < STEPS; ++s)
        add_run(sums, a, b, k + s * TEAM * RUN, RUN, true, rows, cols);
    }
    NO_UNROLL
    for (; k < call.k; k += TEAM * RUN) add_run(sums, a, b, k, call.k - k, false, rows, cols);
  }

#if TEAM > 1
  SHARED vec room[TEAM_ROOM(RN * RM * PARTS)];
  sum_over_team(sums, RN * RM * PARTS, room, TEAM, member, 1);
  if (member != 0) return;
#endif
  vec totals[RN * RM];
  UNROLL
  for (int i = 0; i < RN * RM; ++i) totals[i] = total_of(&call, sums + i * PARTS);
  NO_UNROLL
  for (int i = 0; i < RN * RM; ++i) finish_run(&call, &at, i % RM, j + i / RM, 1, totals[i]);
}
