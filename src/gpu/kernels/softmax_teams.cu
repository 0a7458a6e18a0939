// As softmax_teams.cl. Along a row, the first lane stands for all.
#include "exponential.cl"
#include "teams.cu"

#define ROOM CEIL_DIV(3 * THREADS, W)

template <class T, class Combine>
INLINE T over_row(T x, vec* room, Combine combine) {
  return over_team(x, room, TEAM, ACROSS ? GY : 1, combine);
}

INLINE vec team_peak(vec peak, vec* room, int /*member*/) {
  UNROLL
  for (int lane = 0; lane < TEAM_ROWS; ++lane)
    peak.at[lane] = over_row(peak.at[lane], room, [](real a, real b) { return fmax(a, b); });
  return ACROSS ? peak : (vec)peak.at[0];
}

struct Total {
  real high;
  real low;
  real peaks;
};

INLINE void team_sum(Sum* sum, vec* peaks, vec* room, int /*member*/) {
  UNROLL
  for (int lane = 0; lane < TEAM_ROWS; ++lane) {
    const Total own = {sum->high.at[lane], sum->low.at[lane], peaks->at[lane]};
    const Total total = over_row(own, room, [](Total a, Total b) {
      Sum both = {a.high, a.low, 0};
      add_exactly(&both, b.high, b.low);
      return Total{both.high.at[0], both.low.at[0], a.peaks + b.peaks};
    });
    sum->high.at[lane] = total.high;
    peaks->at[lane] = total.peaks;
  }
  if (ACROSS) return;
  sum->high = sum->high.at[0];
  *peaks = peaks->at[0];
}
