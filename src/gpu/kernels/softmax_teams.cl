#include "exponential.cl"

// These two give every member the team's result.
#define ROOM (TEAM > 1 ? 3 * THREADS : 1)
#define PARTNER (THREAD + left * (ACROSS ? GY : 1))
#define LEADER (THREAD - member * (ACROSS ? GY : 1))

INLINE vec team_peak(vec peak, __local vec* room, int member) {
#if TEAM > 1
  room[THREAD] = peak;
  BARRIER();
  for (int left = TEAM / 2; left > 0; left /= 2) {
    if (member < left) room[THREAD] = peak = greater_of(room[PARTNER], peak);
    BARRIER();
  }
  peak = room[LEADER];
  BARRIER();
#endif
  return peak;
}

INLINE void team_sum(Sum* sum, vec* peaks, __local vec* room, int member) {
#if TEAM > 1
  for (int left = TEAM; left > 0; left /= 2) {
    if (member < left) {
      if (left < TEAM) {
        add_exactly(sum, room[PARTNER], room[THREADS + PARTNER]);
        if (LOGARITHM) *peaks += room[2 * THREADS + PARTNER];
      }
      room[THREAD] = sum->high;
      room[THREADS + THREAD] = sum->low;
      if (LOGARITHM) room[2 * THREADS + THREAD] = *peaks;
    }
    BARRIER();
  }
  sum->high = room[LEADER];
  if (LOGARITHM) *peaks = room[2 * THREADS + LEADER];
  BARRIER();
#endif
}
