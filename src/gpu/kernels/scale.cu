// Shifts the rows of A into C, and leaves their shifts at own[0]. Lanes lie along a row, or
// ACROSS W rows. TEAM threads share the rows' pieces, and a group has GY teams.
#include "matrices.cl"
#include "shifts.h"
#include "teams.cu"

struct Range {
  float least;
  float most;
};

INLINE Range joined(Range a, Range b) { return {fmin(a.least, b.least), fmax(a.most, b.most)}; }

KERNEL {
  SHARED Range room[THREADS];
  const Place at = PLACE;
  const int member = ACROSS ? THREAD / GY : THREAD % TEAM;
  const int i = ACROSS ? THREAD % GY * W : THREAD / TEAM;
  const Matrix x = ACROSS ? transposed(moved(at.a, at.i + i, 0)) : moved(at.a, at.i + i, 0);
  const Matrix y = ACROSS ? transposed(moved(at.c, at.i + i, 0)) : moved(at.c, at.i + i, 0);
  const long pieces = i >= at.rows ? 0 : ACROSS ? call.n : CEIL_DIV(call.n, W);
  const long wholes = !has_whole_runs(x) ? 0
                      : !ACROSS          ? min(call.n / W, pieces)
                      : at.rows - i >= W ? pieces
                                         : 0;
  // The whole pieces go four at a time, so that their loads are under way at once.
  const auto for_each_piece = [&](auto use) {
    long first = member;
    for (; first + 3 * TEAM < wholes; first += 4 * TEAM) {
      vec four[4];
      UNROLL
      for (int s = 0; s < 4; ++s)
        four[s] = load_whole(x, ACROSS ? first + s * TEAM : 0, ACROSS ? 0 : (first + s * TEAM) * W);
      UNROLL
      for (int s = 0; s < 4; ++s) use(four[s], first + s * TEAM);
    }
    for (; first < pieces; first += TEAM) {
      use(ACROSS ? load_run(x, first, 0, at.rows - i)
                 : load_run(x, 0, first * W, call.n - first * W),
          first);
    }
  };

  vec least = INFINITY;
  vec most = 0;
  for_each_piece([&](vec piece, long /*index*/) {
    const vec size = fabs(piece);
    least = PICK((size > 0) & (size < least), size, least);
    most = PICK((size < INFINITY) & (size > most), size, most);
  });

  vec factors;
  UNROLL
  for (int lane = 0; lane < (ACROSS ? W : 1); ++lane) {
    Range range = {least.at[lane], most.at[lane]};
    UNROLL
    for (int other = 1; other < (ACROSS ? 0 : W); ++other)
      range = joined(range, {least.at[other], most.at[other]});
    range = over_team(range, room, TEAM, ACROSS ? GY : 1,
                      [](Range a, Range b) { return joined(a, b); });
    const int shift = min(127 + 15 - (int)(as_uint(range.most) >> 23), 126);
    factors.at[lane] = as_float((127 + shift) << 23);
    if (member == 0 && i + lane < at.rows)
      ((int*)call.own[0])[at.i + i + lane] =
          range.least * factors.at[lane] < 0x1p-14f ? STRAY : shift;
  }
  if (!ACROSS) factors = factors.at[0];

  // C has room for whole vectors.
  for_each_piece([&](vec piece, long index) {
    store_whole(piece * factors, y, ACROSS ? index : 0, ACROSS ? 0 : index * W);
  });
}
